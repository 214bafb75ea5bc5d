// The loop's phases in their order, and the two queues that drain after every callback.
import { html } from "./dom.js";
import { printable } from "./format.js";

export const PHASES = ["timers", "pending", "idle", "prepare", "poll", "check", "close"];
export const QUEUES = ["next_tick", "microtask"];
export const ALL_PHASES = [...PHASES, ...QUEUES];

export const PURPOSES = {
  timers: "Timers that are due: setTimeout, setInterval and the server's deadlines.",
  pending: "Errors put off from a write or a connect.",
  idle: "Hooks that run on every turn and keep the loop from sleeping.",
  prepare: "Hooks that run just before the wait for events.",
  poll: "Waits for events, then handles sockets and finished pool jobs.",
  check: "setImmediate callbacks, then the turn's output is sent.",
  close: "Close callbacks, where handles are freed.",
  next_tick: "The nextTick queue drains after every callback, before any microtask.",
  microtask: "Promise reactions and queueMicrotask drain after the nextTick queue.",
};

const NAMES = { next_tick: "nextTick", main: "top level", render: "rendering" };

export const phaseName = (phase) => NAMES[phase] ?? printable(phase);

export const phaseTag = (phase) =>
  html("span", { class: "key", "data-colour": phase }, phaseName(phase));
