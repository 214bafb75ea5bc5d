// Draws the callback that runs and every queue, and moves the entries between them.
import { byId, html, setText, syncRows } from "../dom.js";
import { milliseconds, printable } from "../format.js";
import { phaseName } from "../phases.js";
import { LAYOUTS, QUEUES } from "./queues.js";

const ENTRIES_SHOWN = 4;
const MOVE = { duration: 380, easing: "cubic-bezier(0.3, 0, 0.2, 1)" };
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

const board = byId("board");
const clock = html("span", { id: "clock", class: "note" });
let shownModel;

function makeLane(queue, { name, holds, phase }) {
  return html(
    "div",
    { class: "queue", "data-queue": queue, "data-colour": phase },
    html("div", { class: "queue-name" }, html("b", {}, name), html("small", {}, holds)),
    html("ol", { "aria-label": name }),
  );
}

function build(model) {
  const { drained, when, inTurn, outside } = LAYOUTS[model];
  const group = (kind, title, queues) => [
    html("h3", {}, title),
    html(
      "div",
      { class: kind },
      queues.map((queue) => makeLane(queue, QUEUES[queue])),
    ),
  ];
  board.replaceChildren(
    html("h2", {}, "The loop ", clock),
    makeLane("running", { name: "running", holds: "" }),
    ...group("drained", when, drained),
    ...group("in-turn", "The loop takes these in turn", inTurn),
    ...group("outside", "Waiting outside the loop", outside),
  );
  shownModel = model;
}

function makeEntry(entry) {
  const colour = QUEUES[entry.queue]?.phase;
  return html("li", { "data-colour": colour }, html("code"), html("small"));
}

function updateEntry(node, entry, step, queue) {
  const isWaitingTimer = queue === "timers" && entry.due_ms > 0;
  const isDue = isWaitingTimer && entry.due_ms <= step.ms;
  const facts = [
    entry.line && `line ${entry.line}`,
    entry.internal && "internal",
    isWaitingTimer && `due ${milliseconds(entry.due_ms)}`,
  ];
  setText(node.firstChild, printable(entry.label));
  setText(node.lastChild, facts.filter(Boolean).join(" · "));
  node.title = node.firstChild.textContent;
  node.className = entry.id === "more" ? "more" : "entry";
  node.classList.toggle("due", isDue);
  node.classList.toggle("touched", entry.id === step.entry?.id);
  node.classList.toggle("cancelled", entry.id === step.entry?.id && step.kind === "cancelled");
}

// The first few, and the one that this step is about.
function abridge(entries, step) {
  if (entries.length <= ENTRIES_SHOWN) return entries;
  const touched = entries.slice(ENTRIES_SHOWN - 1).filter(({ id }) => id === step.entry?.id);
  const first = entries.slice(0, ENTRIES_SHOWN - 1 - touched.length);
  const hidden = entries.length - first.length - touched.length;
  return [...first, { id: "more", label: `${hidden.toLocaleString("en")} more` }, ...touched];
}

// What a lane says under its name while the loop is in it.
function activityOf(queue, step) {
  if (queue === "running") {
    if (!step.running) return step.kind === "wait" ? "nothing: asleep" : "nothing";
    const within = phaseName(step.interrupts ?? step.phase);
    return step.interrupts ? `interrupts ${within}` : step.phase === "main" ? "" : `in ${within}`;
  }
  const { phase } = QUEUES[queue];
  if (phase === step.interrupts) return "interrupted";
  if (phase === step.phase) return step.kind === "wait" ? "asleep here" : "now";
}

function showLane(lane, entries, step) {
  const { queue } = lane.dataset;
  const activity = activityOf(queue, step);
  setText(lane.querySelector("small"), activity ?? QUEUES[queue].holds);
  lane.classList.toggle("current", queue !== "running" && activity !== undefined);
  lane.classList.toggle("interrupted", activity === "interrupted");
  syncRows(
    lane.lastChild,
    abridge(entries, step),
    ({ id }) => id,
    makeEntry,
    (node, entry) => updateEntry(node, entry, step, queue),
  );
}

const entryNodes = () => [...board.querySelectorAll(".entry")];
const placesNow = () =>
  new Map(entryNodes().map((node) => [node.dataset.key, node.getBoundingClientRect()]));

// Each entry glides from where it was. A new one comes out of the callback that queued it.
function glide(before, step) {
  for (const node of entryNodes()) for (const old of node.getAnimations()) old.cancel();
  const after = placesNow();
  for (const node of entryNodes()) {
    const { key } = node.dataset;
    const isNew = step.kind === "queued" && key === String(step.entry.id);
    const to = after.get(key);
    const from = before.get(key) ?? (isNew ? after.get(String(step.running?.id)) : undefined);
    if (!from) node.animate({ opacity: [0, 1] }, MOVE);
    else if (from.x !== to.x || from.y !== to.y)
      node.animate({ translate: [`${from.x - to.x}px ${from.y - to.y}px`, "0 0"] }, MOVE);
  }
}

// Without a replay, the model's queues are shown empty.
export function showBoard(model, replay, index) {
  if (model !== shownModel) build(model);
  const step = replay?.steps[index] ?? {};
  const before = placesNow();
  for (const lane of board.querySelectorAll(".queue")) {
    const { queue } = lane.dataset;
    const entries = queue === "running" ? [step.running] : replay?.entriesIn(queue, index);
    showLane(lane, entries?.filter(Boolean) ?? [], step);
  }
  const turn = step.iteration ? `turn ${step.iteration}, ` : "";
  setText(clock, replay ? `${turn}at ${milliseconds(step.ms)}` : "");
  if (!reducedMotion.matches) glide(before, step);
}
