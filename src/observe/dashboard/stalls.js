// The list of stalls, newest first, beside the one that is chosen.
import { download, reasonFor } from "./api.js";
import { byId, chooseWithArrows, html, markChosen, redraw, setText, syncRows } from "./dom.js";
import { code, notice } from "./facts.js";
import { counted, duration, moment, parseMoment, printable, stretch } from "./format.js";
import { phaseName, phaseTag } from "./phases.js";
import { STALLS_LISTED, knownStall, knownStalls, startIn, tracePath } from "./stall-store.js";
import { describeStall, stallCauseTag } from "./timeline.js";

const rows = byId("stall-rows");
const upToField = byId("stalls-until");
let shownUpTo;
let oldestListed;

// The stalls that /stats shows in progress. One that /stalls has listed too is given as it is there.
function stallsInProgress({ stats, view }) {
  return stats.workers
    .filter(({ id, blocked }) => blocked && (view.worker === "all" || view.worker === id))
    .map(({ id: worker, blocked }) => {
      const start = Date.parse(stats.time) - blocked.ms;
      const early = start + stats.stall_threshold_ms / 2;
      return (
        knownStalls({ worker, since: early, until: early })[0] ?? { ...blocked, worker, start }
      );
    });
}

// The one that was picked; else the longest in the clicked stretch; else the first of the list.
export function chosenStall(state) {
  const { worker, upTo, at, stall } = state.view;
  if (stall) return knownStall(stall);
  if (!at) return knownStalls({ worker, until: upTo })[0];
  const inProgress = stallsInProgress(state).filter(({ start }) => start <= at.until);
  return [...knownStalls({ worker, ...at }), ...inProgress].sort((a, b) => b.ms - a.ms)[0];
}

function makeRow(stall, changeView) {
  return html(
    "tr",
    { onclick: () => changeView({ stall: stall.key, at: undefined }) },
    html("th", { scope: "row" }, html("button", {}, moment(stall.time))),
    html("td", { class: "number optional" }, String(stall.worker)),
    html("td", { class: "number strong" }),
    html("td"),
    html("td"),
    html("td", { class: "clipped code optional" }),
    html("td", { class: "number optional" }),
  );
}

// Any of these may change while a stall is in progress.
function updateRow(row, stall) {
  const [, , length, cause, phase, callback, delayed] = row.cells;
  setText(length, duration(stall.ms));
  redraw(cause, [stall.exact_cause, stall.in_progress, stall.unfinished], () => [
    stallCauseTag(stall),
  ]);
  redraw(phase, stall.phase, () => [phaseTag(stall.phase)]);
  callback.title = [stall.callback, stall.request].filter(Boolean).map(printable).join(" · ");
  setText(callback, callback.title);
  setText(delayed, stall.delayed_requests.toLocaleString("en"));
}

function traceButton({ key }) {
  const problem = html("span", { class: "problem", role: "status" });
  const save = async () => {
    try {
      await download(await tracePath(key), `phased-stall-${key}.json`);
    } catch (error) {
      setText(problem, `No trace: ${reasonFor(error)}.`);
    }
  };
  const button = html("button", { id: "stall-trace", onclick: save }, "Save a trace for Perfetto");
  return html("div", { class: "controls" }, button, problem);
}

// A heading and a sentence, for when what was asked for is no stall.
function describeAbsence({ view, stallsAnswer }) {
  const where = view.worker === "all" ? "" : ` on worker ${view.worker}`;
  const when = view.stall ? `at ${moment(startIn(view.stall))}` : `from ${stretch(view.at)}`;
  if (!stallsAnswer) return ["No answer yet", `This page knows of no stall${where} ${when}.`];
  if (view.stall) return ["That stall is no longer kept", `It began ${when}.`];
  const { dropped, coverage } = stallsAnswer;
  if (dropped) return ["No longer kept", `${counted(dropped, "stall")} happened ${when}.`];
  return [coverage === "none" ? "Not recorded" : "None", `No stall${where} is on record ${when}.`];
}

function describeChoice(stall) {
  if (stall.key) return [...describeStall(stall, stall.timeline ?? []), traceButton(stall)];
  return notice(
    `Worker ${stall.worker} has a stall in progress`,
    `It began at ${moment(stall.start)}, and has lasted ${duration(stall.ms)} so far, in ${phaseName(stall.phase)}: `,
    code(stall.callback),
  );
}

function showDetail(chosen, state) {
  const pane = byId("stall-detail");
  pane.hidden = !(chosen ?? state.view.stall ?? state.view.at);
  if (chosen) return redraw(pane, chosen, () => describeChoice(chosen));
  if (!pane.hidden) redraw(pane, describeAbsence(state), () => notice(...describeAbsence(state)));
}

function describeList(count, { view, stallsAnswer, stallsFailure, failure }) {
  const upTo = view.upTo ? ` up to ${moment(view.upTo)}` : "";
  if (count > STALLS_LISTED) return `These are the newest ${STALLS_LISTED}${upTo}.`;
  if (failure ?? stallsFailure)
    return `Only stalls that this page has seen are listed: ${reasonFor(failure ?? stallsFailure)}.`;
  if (count || !stallsAnswer) return "";
  return view.upTo ? `None is on record${upTo}.` : "None so far.";
}

// What is being typed stays until the list itself changes.
function showUpTo(upTo) {
  if (upTo === shownUpTo) return;
  shownUpTo = upTo;
  upToField.value = upTo ? moment(upTo) : "";
  upToField.setCustomValidity("");
}

export function showStalls(state, changeView) {
  const { stats, view } = state;
  const matching = knownStalls({ worker: view.worker, until: view.upTo });
  const listed = matching.slice(0, STALLS_LISTED);
  const chosen = chosenStall(state);
  oldestListed = listed.at(-1);
  syncRows(
    rows,
    listed,
    (stall) => stall.key,
    (stall) => makeRow(stall, changeView),
    updateRow,
  );
  markChosen(rows, chosen?.key);
  showUpTo(view.upTo);
  setText(byId("stall-rule"), `turns of ${duration(stats.stall_threshold_ms)} or more`);
  setText(byId("stalls-note"), describeList(matching.length, state));
  byId("stalls-older").hidden = matching.length <= STALLS_LISTED;
  byId("stalls-newest").hidden = !(view.upTo ?? view.stall ?? view.at);
  byId("stall-list").hidden = listed.length === 0;
  showDetail(chosen, state);
}

export function listenToStalls(state, changeView) {
  const listUpTo = (upTo) => changeView({ upTo, stall: undefined, at: undefined });
  chooseWithArrows(rows);
  byId("stalls-newest").addEventListener("click", () => listUpTo(undefined));
  // Stalls may share a millisecond, so the next page starts with the last row of this one.
  byId("stalls-older").addEventListener("click", () => {
    listUpTo(Math.min(oldestListed.start, (state.view.upTo ?? Infinity) - 1));
    byId("stall-list").scrollTop = 0;
  });
  upToField.addEventListener("input", () => upToField.setCustomValidity(""));
  upToField.addEventListener("change", () => {
    const text = upToField.value.trim();
    const upTo = parseMoment(text, Date.parse(state.stats.time));
    if (upTo || !text) return listUpTo(upTo);
    upToField.setCustomValidity("Give a time such as 14:02, 14:02:30 or 2027-01-02 14:02.");
    upToField.reportValidity();
  });
}
