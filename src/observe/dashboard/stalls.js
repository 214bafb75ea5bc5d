// The list of stalls, newest first, beside the one that is chosen.
import { Refusal, download } from "./api.js";
import { byId, chooseWithArrows, html, markChosen, redraw, setText, syncRows } from "./dom.js";
import { duration, moment, parseMoment, printable, stretch } from "./format.js";
import { phaseName, phaseTag } from "./phases.js";
import { STALLS_LISTED, knownStall, knownStalls, startIn, tracePath } from "./stall-store.js";
import { causeTag, describeStall } from "./timeline.js";

const rows = byId("stall-rows");
const upToField = byId("stalls-until");
let shownUpTo;
let oldestListed;

// The stalls that /stats shows in progress, less any that has since been heard of as ended.
function stallsInProgress({ stats, view }) {
  const now = Date.parse(stats.time);
  return stats.workers
    .filter(({ id, blocked }) => blocked && (view.worker === "all" || view.worker === id))
    .filter(({ id }) => knownStalls({ worker: id, since: now, until: now }).length === 0)
    .map(({ id, blocked }) => ({ ...blocked, worker: id, start: now - blocked.ms }));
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
  const what = [stall.callback, stall.request].filter(Boolean).map(printable).join(" · ");
  return html(
    "tr",
    { onclick: () => changeView({ stall: stall.key, at: undefined }) },
    html("th", { scope: "row" }, html("button", {}, moment(stall.time))),
    html("td", { class: "number optional" }, String(stall.worker)),
    html("td", { class: "number strong" }, duration(stall.ms)),
    html("td", {}, causeTag(stall.cause)),
    html("td", {}, phaseTag(stall.phase)),
    html("td", { class: "clipped code optional", title: what }, what),
    html("td", { class: "number optional" }),
  );
}

function traceButton({ key }) {
  const problem = html("span", { class: "problem", role: "status" });
  const save = async () => {
    try {
      await download(await tracePath(key), `phased-stall-${key}.json`);
    } catch (error) {
      const reason = error instanceof Refusal ? error.message : "phased is not answering";
      setText(problem, `No trace: ${printable(reason)}.`);
    }
  };
  const button = html("button", { id: "stall-trace", onclick: save }, "Save a trace for Perfetto");
  return html("div", { class: "controls" }, button, problem);
}

const notice = (heading, ...text) => [html("h3", {}, heading), html("p", {}, ...text)];

function describeChoice(stall, { view, isComplete }) {
  if (stall?.key) return [...describeStall(stall, stall.timeline ?? []), traceButton(stall)];
  if (stall)
    return notice(
      `Worker ${stall.worker} has a stall in progress`,
      `It began at ${moment(stall.start)}, and has lasted ${duration(stall.ms)} so far, in ${phaseName(stall.phase)}: `,
      html("code", {}, printable(stall.callback)),
    );
  const where = view.worker === "all" ? "" : ` on worker ${view.worker}`;
  const when = view.stall ? `at ${moment(startIn(view.stall))}` : stretch(view.at);
  if (!isComplete) return notice("No answer yet", `This page knows of no stall${where} ${when}.`);
  if (view.stall) return notice("That stall is no longer kept", `It began ${when}.`);
  return notice("None", `No stall${where} is on record ${when}.`);
}

function describeList(count, { view, isComplete, failure }) {
  const upTo = view.upTo ? ` up to ${moment(view.upTo)}` : "";
  if (count > STALLS_LISTED) return `These are the newest ${STALLS_LISTED}${upTo}.`;
  if (failure) return "Only stalls that this page has already seen are listed.";
  if (count || !isComplete) return "";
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
  const hasChoice = Boolean(chosen ?? view.stall ?? view.at);
  oldestListed = listed.at(-1);
  syncRows(
    rows,
    listed,
    (stall) => stall.key,
    (stall) => makeRow(stall, changeView),
    (row, stall) => setText(row.lastChild, stall.delayed_requests.toLocaleString("en")),
  );
  markChosen(rows, chosen?.key);
  showUpTo(view.upTo);
  setText(byId("stall-rule"), `turns of ${duration(stats.stall_threshold_ms)} or more`);
  setText(byId("stalls-note"), describeList(matching.length, state));
  byId("stalls-older").hidden = matching.length <= STALLS_LISTED;
  byId("stalls-newest").hidden = !(view.upTo ?? view.stall ?? view.at);
  byId("stall-list").hidden = listed.length === 0;
  byId("stall-detail").hidden = !hasChoice;
  const subject = chosen ?? [view, state.isComplete];
  if (hasChoice) redraw(byId("stall-detail"), subject, () => describeChoice(chosen, state));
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
