// The one line that says how things stand. It is always there, so that the page never jumps.
import { Refusal, hasToken } from "./api.js";
import { byId, setText } from "./dom.js";
import { clock, counted, duration, printable } from "./format.js";
import { phaseName } from "./phases.js";

function aboutFailure({ failure, stats }) {
  if (failure.status === 401)
    return hasToken()
      ? ["locked", "That token was refused.", "Enter the admin listener's bearer token."]
      : ["locked", "This daemon needs its admin token.", "The token stays in this tab."];
  const asOf = stats ? `These figures are from ${clock(stats.time)}. ` : "";
  if (failure instanceof Refusal)
    return [
      "gone",
      `The admin listener answered ${failure.status}.`,
      `${printable(failure.message)}. ${asOf}Still trying.`,
    ];
  return ["gone", "phased is not answering.", `${asOf}Still trying.`];
}

function aboutBlocked(workers) {
  const [{ id, blocked }, ...others] = workers.sort((a, b) => b.blocked.ms - a.blocked.ms);
  const more = others.length
    ? `, and so ${others.length === 1 ? "is" : "are"} ${counted(others.length, "other")}`
    : "";
  const detail = `For ${duration(blocked.ms)}, in ${phaseName(blocked.phase)}: ${printable(blocked.callback)}`;
  return ["blocked", `Worker ${id} is blocked now${more}.`, detail];
}

function aboutStalls({ stats, stalls, worker }) {
  const where = worker === "all" ? "" : ` on worker ${worker}`;
  const last = stalls.at(-1);
  if (!last) return `No turn${where} has taken ${duration(stats.stall_threshold_ms)} or more.`;
  const age = Math.max(
    1,
    Math.round((Date.parse(stats.time) - Date.parse(last.time) - last.ms) / 1000),
  );
  return `The last stall${where} was ${duration(1000 * age)} ago: ${duration(last.ms)} in ${phaseName(last.phase)}.`;
}

// Returns the mood, a headline that changes seldom, and the detail.
function assess(state) {
  const { stats } = state;
  if (state.paused) return ["paused", "Paused.", `These figures are from ${clock(stats.time)}.`];
  if (state.failure) return aboutFailure(state);
  const blocked = stats.workers.filter((worker) => worker.blocked);
  if (blocked.length) return aboutBlocked(blocked);
  if (!stats.ready) return ["paused", "Not ready.", "The daemon is starting or draining."];
  return ["well", "No worker is blocked.", aboutStalls(state)];
}

export function showBanner(state) {
  const [mood, headline, detail] = assess(state);
  document.body.dataset.mood = mood;
  document.title = mood === "well" ? "phased" : `${headline} · phased`;
  setText(byId("headline"), headline);
  setText(byId("detail"), detail);
  byId("token-form").hidden = mood !== "locked";
  // A link cannot carry the token.
  byId("raw-links").hidden = mood === "locked" || hasToken();
}
