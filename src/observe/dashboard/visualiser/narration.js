// Says in a sentence what a step does, and how a run ended.
import { code } from "../facts.js";
import { counted, duration, milliseconds, printable } from "../format.js";

const PLACES = {
  ticks: "the nextTick queue",
  microtasks: "the microtask queue",
  timers: "the timers",
  poll: "the poll queue",
  immediates: "the check queue",
  close: "the close queue",
  pool: "the thread pool",
  tasks: "the task queue",
  frames: "the next frame",
};

const REASONS = {
  ticks: "Ticks go first",
  microtasks: "Microtasks go first",
  timers: "A timer is due",
  poll: "Poll has found finished I/O",
  immediates: "Check comes after poll",
  close: "Close comes after check",
  tasks: "The oldest task goes next",
  frames: "A frame is due",
};

const queueOf = (entry) => PLACES[entry.queue];
const actor = (step) => (step.line ? `Line ${step.line}` : "The loop");

function aboutQueued(step) {
  const { entry } = step;
  const due = entry.queue === "timers" ? `, due at ${milliseconds(entry.due_ms)}` : "";
  const what = entry.internal ? "an internal step of " : "";
  return [`${actor(step)} adds ${what}`, code(entry.label), ` to ${queueOf(entry)}${due}.`];
}

function aboutRun({ entry, interrupts }) {
  const resumed = { main: "the loop starts", task: "the next task", render: "rendering goes on" };
  const before = interrupts && (resumed[interrupts] ?? `the ${interrupts} phase goes on`);
  const reason = `${REASONS[entry.queue]}${before ? `, before ${before}` : ""}: `;
  const origin = entry.queued_by ? ` Line ${entry.queued_by} queued it.` : "";
  return entry.internal
    ? [reason, "an internal step of ", code(entry.label), ` runs, and no line of yours.${origin}`]
    : [reason, code(entry.label), ` runs.${origin}`];
}

// Why a run was refused or cut short, with the line and the setting.
export function aboutProblem({ error, end_line: line, setting }) {
  const hint = setting && !error.includes(setting) ? ` The setting is ${setting}.` : "";
  return `${line ? `Line ${line}: ` : ""}${printable(error).replace(/\.?$/, ".")}${hint}`;
}

export function aboutEnd(run) {
  const cut = run.events_dropped
    ? ` Its last ${counted(run.events_dropped, "step")} could not be recorded.`
    : "";
  if (run.status !== "ok") return `${aboutProblem(run)}${cut}`;
  return `The run ended after ${duration(run.ms)}, when nothing kept the loop alive.${cut}`;
}

// Returns strings and elements.
export function narrate(step, run) {
  const { entry } = step;
  switch (step.kind) {
    case "start":
      return ["The top level runs first, to its end, before any callback."];
    case "end":
      return [aboutEnd(run)];
    case "log":
      return [`${actor(step)} prints `, code(step.text), "."];
    case "queued":
      return aboutQueued(step);
    case "moved":
      return [code(entry.label), ` is ready, and moves to ${queueOf(entry)}.`];
    case "run":
      return aboutRun(step);
    case "cancelled":
      return [`${actor(step)} takes `, code(entry.label), ` out of ${queueOf(entry)}.`];
    case "statement":
      return [`${actor(step)} runs `, code(step.text), "."];
    case "timer":
    case "pool":
      return [code(step.callback), ` ${printable(step.text)}.`];
    case "busy":
    case "wait":
      return [`${actor(step)} ${printable(step.text)}.`];
    case "rejection":
      return [`${actor(step)} has left a rejected promise with no handler.`];
    case "pause":
      return [`This is where the race is decided: ${printable(step.text)}.`];
    default:
      return [`${printable(step.text).replace(/^./, (first) => first.toUpperCase())}.`];
  }
}
