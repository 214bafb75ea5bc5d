// Walks through a scenario's run, a step at a time, around a ring of its own.
import { byId, chooseWithArrows, html, markChosen, setText, syncRows } from "./dom.js";
import { duration, printable } from "./format.js";
import { PURPOSES, phaseName, phaseTag } from "./phases.js";
import { Ring } from "./ring.js";

const PLAY_STEP_MS = 900;
// A long run is listed a page at a time: the page with the current step, and one step each side.
const PAGE = 200;
const TOP_LEVEL = "The top level runs first, as one callback, before any phase.";

const ring = new Ring(byId("step-ring"));
const rows = byId("step-rows");
chooseWithArrows(rows);

let steps = [];
let current = 0;
let follow;
let player;

function makeRow(index) {
  const step = steps[index];
  const previous = steps[index - 1];
  const newTurn = step.iteration !== previous?.iteration;
  const newPhase = newTurn || step.phase !== previous.phase;
  const text = html(step.kind === "log" ? "code" : "i", {}, printable(step.text));
  return html(
    "tr",
    { class: newPhase ? "" : "continued", onclick: () => choose(index) },
    html("td", { class: "number" }, newTurn ? String(step.iteration) : ""),
    html("td", {}, newPhase && phaseTag(step.phase)),
    html("td", { class: "clipped", title: printable(step.text) }, html("button", {}, text)),
    html("td", { class: "number" }, `${step.ms.toFixed(1)} ms`),
  );
}

function explain(step) {
  if (!step) return "Run a scenario, then step through it here.";
  const origin = step.queued_by
    ? ` This is the callback of line ${step.queued_by}, ${printable(step.callback)}.`
    : "";
  return `${PURPOSES[step.phase] ?? TOP_LEVEL}${origin}`;
}

function showRing(step) {
  ring.show({
    headline: step ? `Turn ${step.iteration}` : "",
    caption: step ? `${step.phase === "main" ? "top level, " : ""}at ${duration(step.ms)}` : "",
    description: step ? `Turn ${step.iteration}, ${phaseName(step.phase)}` : "The loop's phases",
    current: step?.phase,
    partOf: (phase) => Number(phase === step?.phase),
    textOf: () => "",
  });
}

function scrollTo(row) {
  const pane = byId("step-list");
  const offset = row.getBoundingClientRect().top - pane.getBoundingClientRect().top;
  if (offset < row.offsetHeight || offset > pane.clientHeight - row.offsetHeight)
    pane.scrollTop += offset - pane.clientHeight / 2;
}

function render() {
  const step = steps[current];
  const first = current - (current % PAGE);
  const listed = [...steps.keys()].slice(Math.max(0, first - 1), first + PAGE + 1);
  syncRows(
    rows,
    listed,
    (index) => index,
    makeRow,
    (row, index) => row.classList.toggle("ahead", index > current),
  );
  const row = markChosen(rows, current);
  if (row) scrollTo(row);
  showRing(step);
  setText(byId("step-note"), explain(step));
  setText(byId("step-count"), step ? `${current + 1} of ${steps.length}` : "");
  for (const button of byId("step-controls").querySelectorAll("button")) button.disabled = !step;
  follow(step);
}

function stop() {
  clearInterval(player);
  player = undefined;
  setText(byId("step-play"), "Play");
}

function choose(index) {
  stop();
  current = Math.min(steps.length - 1, Math.max(0, index));
  render();
}

function playNext() {
  if (current + 1 < steps.length) current++;
  if (current + 1 >= steps.length) stop();
  render();
}

function togglePlay() {
  if (player) return stop();
  if (current === steps.length - 1) choose(0);
  player = setInterval(playNext, PLAY_STEP_MS);
  setText(byId("step-play"), "Stop");
}

function nextPhase() {
  const { iteration, phase } = steps[current];
  const next = steps.findIndex(
    (step, i) => i > current && (step.iteration !== iteration || step.phase !== phase),
  );
  choose(next < 0 ? steps.length - 1 : next);
}

// `onStep(step)` hears of each step that becomes current, and of undefined when there is none.
export function showRun(runSteps, onStep) {
  steps = runSteps;
  follow = onStep;
  rows.replaceChildren();
  choose(0);
}

byId("step-back").addEventListener("click", () => choose(current - 1));
byId("step-next").addEventListener("click", () => choose(current + 1));
byId("step-phase").addEventListener("click", nextPhase);
byId("step-play").addEventListener("click", togglePlay);
