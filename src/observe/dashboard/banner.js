// The one line that says how things stand. It is always there, so that the page never jumps.
import { byId } from "./dom.js";
import { counted, duration, moment, printable } from "./format.js";
import { aboutFailure, setBanner } from "./frame.js";
import { phaseName } from "./phases.js";
import { knownStalls } from "./stall-store.js";

function aboutBlocked(workers) {
  const [{ id, blocked }, ...others] = workers.sort((a, b) => b.blocked.ms - a.blocked.ms);
  const more = others.length
    ? `, and so ${others.length === 1 ? "is" : "are"} ${counted(others.length, "other")}`
    : "";
  const detail = `For ${duration(blocked.ms)}, in ${phaseName(blocked.phase)}: ${printable(blocked.callback)}`;
  return ["blocked", `Worker ${id} is blocked now${more}.`, detail];
}

function aboutStalls({ stats, view: { worker, upTo } }) {
  if (upTo) return `The list of stalls ends at ${moment(upTo)}.`;
  const where = worker === "all" ? "" : ` on worker ${worker}`;
  const [last] = knownStalls({ worker });
  if (!last) return `No turn${where} has taken ${duration(stats.stall_threshold_ms)} or more.`;
  const age = Math.max(1, Math.round((Date.parse(stats.time) - last.end) / 1000));
  return `The last stall${where} was ${duration(1000 * age)} ago: ${duration(last.ms)} in ${phaseName(last.phase)}.`;
}

// Returns the mood, a headline that changes seldom, and the detail.
function assess(state) {
  const { stats, failure, paused } = state;
  const asOf = stats ? `This page shows ${moment(stats.time)}.` : "";
  if (failure) return aboutFailure(failure, `${asOf} ${paused ? "Paused." : "Still trying."}`);
  if (state.isLate) return ["gone", "phased is slow to answer.", `${asOf} It may be frozen.`];
  if (paused) return ["paused", "Paused.", asOf];
  const blocked = stats.workers.filter((worker) => worker.blocked);
  if (blocked.length) return aboutBlocked(blocked);
  if (!stats.ready) return ["paused", "Not ready.", "The daemon is starting or draining."];
  return ["well", "No worker is blocked.", aboutStalls(state)];
}

export function showBanner(state) {
  setBanner(assess(state));
  byId("raw-links").hidden = state.failure?.status === 401;
}
