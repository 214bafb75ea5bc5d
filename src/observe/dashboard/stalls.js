// The list of stalls, newest first, beside the one that is chosen.
import { Refusal, ask } from "./api.js";
import { byId, chooseWithArrows, html, markChosen, setText, syncRows } from "./dom.js";
import { duration, moment, printable } from "./format.js";
import { phaseTag } from "./phases.js";
import { causeTag, describeStall } from "./timeline.js";

const rows = byId("stall-rows");
const detail = byId("stall-detail");
chooseWithArrows(rows);

let shown; // names the stall in the detail pane, and what was known of it

function makeRow(stall, onStall) {
  const what = [stall.callback, stall.request].filter(Boolean).map(printable).join(" · ");
  return html(
    "tr",
    { onclick: () => onStall(stall) },
    html("th", { scope: "row" }, html("button", {}, moment(stall.time))),
    html("td", { class: "number optional" }, String(stall.worker)),
    html("td", { class: "number strong" }, duration(stall.ms)),
    html("td", {}, causeTag(stall.cause)),
    html("td", {}, phaseTag(stall.phase)),
    html("td", { class: "clipped code optional", title: what }, what),
    html("td", { class: "number optional" }),
  );
}

async function showDetail(stall, startTime) {
  const name = `${startTime} ${stall.id} ${stall.delayed_requests}`;
  if (shown === name) return;
  shown = name;
  let timeline = [];
  try {
    timeline = (await ask(`stalls?id=${stall.id}`)).stalls[0]?.timeline ?? [];
  } catch (error) {
    // Without an answer, the next update asks again. A refusal means that it has been forgotten.
    if (!(error instanceof Refusal) && shown === name) return void (shown = undefined);
  }
  if (shown === name) detail.replaceChildren(...describeStall(stall, timeline));
}

export function showStalls({ stats, stalls, earlierStalls, chosenStall }, { onStall }) {
  const listed = [...(earlierStalls ?? stalls)].reverse();
  const chosen = listed.find(({ id }) => id === chosenStall?.id) ?? chosenStall ?? listed[0];
  const keyOf = (stall) => `${stall.id} ${stall.time}`;
  syncRows(
    rows,
    listed,
    keyOf,
    (stall) => makeRow(stall, onStall),
    (row, stall) => setText(row.lastChild, stall.delayed_requests.toLocaleString("en")),
  );
  markChosen(rows, chosen && keyOf(chosen));
  setText(byId("stall-rule"), `turns of ${duration(stats.stall_threshold_ms)} or more`);
  setText(
    byId("no-stalls"),
    earlierStalls ? "None is remembered up to that time." : "None so far.",
  );
  byId("stalls-newest").hidden = !earlierStalls && !chosenStall;
  byId("no-stalls").hidden = listed.length > 0;
  byId("stall-panes").hidden = listed.length === 0;
  if (chosen) showDetail(chosen, stats.start_time);
}
