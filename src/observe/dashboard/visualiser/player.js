// The controls that move through a replay, the sentence above them, and the list of all steps.
import { byId, chooseWithArrows, html, markChosen, reveal, setText, syncRows } from "../dom.js";
import { milliseconds } from "../format.js";
import { phaseName, phaseTag } from "../phases.js";
import { narrate } from "./narration.js";

const PLAY_STEP_MS = 1100;
// A long run is listed a page at a time: the page with the current step, and one step each side.
const PAGE = 100;

const rows = byId("step-rows");
const slider = byId("step-slider");

let replay;
let current = 0;
let onStep;
let timer;

function makeRow(index) {
  const [previous, step] = [replay.steps[index - 1], replay.steps[index]];
  const isNewTurn = step.iteration !== previous?.iteration;
  const isNewPhase = step.phase && (isNewTurn || step.phase !== previous.phase);
  const within = step.interrupts && html("small", {}, ` in ${phaseName(step.interrupts)}`);
  return html(
    "tr",
    { class: isNewPhase ? "" : "continued", onclick: () => goTo(index) },
    html("td", { class: "number" }, isNewTurn ? String(step.iteration ?? "") : ""),
    html("td", {}, isNewPhase ? [phaseTag(step.phase), within ?? ""] : []),
    html("td", { class: "wrapped" }, html("button", {}, narrate(step, replay.run))),
    html("td", { class: "number" }, milliseconds(step.ms)),
  );
}

function showList() {
  if (!byId("steps").open) return;
  const first = current - (current % PAGE);
  const listed = [...(replay?.steps.keys() ?? [])].slice(Math.max(0, first - 1), first + PAGE + 1);
  syncRows(rows, listed, (index) => index, makeRow);
  const row = markChosen(rows, current);
  if (row) reveal(row, byId("step-list"));
}

function render() {
  const count = replay?.steps.length ?? 0;
  const words = replay
    ? narrate(replay.steps[current], replay.run)
    : ["Press Run, then step through what the loop did."];
  byId("narration").replaceChildren(...words);
  for (const control of byId("step-controls").children) control.disabled = !replay;
  Object.assign(slider, { max: Math.max(0, count - 1), value: current });
  setText(byId("step-count"), replay ? `${current + 1} of ${count}` : "");
  setText(byId("step-play"), timer ? "Pause" : "Play");
  showList();
  onStep(replay, current);
}

const isAtEnd = () => current === replay.steps.length - 1;

function stopPlaying() {
  clearInterval(timer);
  timer = undefined;
}

export const currentStep = () => current;

function goTo(index) {
  stopPlaying();
  current = Math.max(0, Math.min(index, (replay?.steps.length ?? 0) - 1));
  render();
}

// Takes undefined when there is no run to show.
export function setReplay(next, index = 0) {
  replay = next;
  rows.replaceChildren();
  goTo(index);
}

function playNext() {
  current++;
  if (isAtEnd()) stopPlaying();
  render();
}

function togglePlay() {
  if (timer) return goTo(current);
  if (isAtEnd()) current = 0;
  timer = setInterval(playNext, PLAY_STEP_MS);
  render();
}

function stepWithArrows(event) {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const isTaken = event.defaultPrevented || event.target.matches("input, select, textarea");
  if (!replay || !direction || isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  goTo(event.shiftKey ? replay.nextCallback(current, direction) : current + direction);
}

// `listener(replay, index)` hears of each step that becomes current.
export function listenToPlayer(listener) {
  onStep = listener;
  chooseWithArrows(rows);
  byId("step-back").addEventListener("click", () => goTo(current - 1));
  byId("step-next").addEventListener("click", () => goTo(current + 1));
  byId("step-callback").addEventListener("click", () => goTo(replay.nextCallback(current, 1)));
  byId("step-play").addEventListener("click", togglePlay);
  byId("steps").addEventListener("toggle", showList);
  slider.addEventListener("input", () => goTo(slider.valueAsNumber));
  document.addEventListener("keydown", stepWithArrows);
}
