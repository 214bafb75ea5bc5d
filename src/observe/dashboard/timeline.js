// One stall: what held the loop, why, and what ran around it.
import { cssPercent, html } from "./dom.js";
import { causeTag, code, fact } from "./facts.js";
import { counted, duration, moment, printable } from "./format.js";
import { phaseName } from "./phases.js";

// `descheduled_ms` includes the throttled time, and `blocked_ms` the stopped time.
const CAUSES = {
  cpu: { meaning: "computing", msOf: (stall) => stall.cpu_ms },
  blocked: { meaning: "asleep in a call", msOf: (stall) => stall.blocked_ms - stall.stopped_ms },
  stopped: { meaning: "the process was frozen", msOf: (stall) => stall.stopped_ms },
  descheduled: {
    meaning: "waiting for a CPU",
    msOf: (stall) => stall.descheduled_ms - stall.throttled_ms,
  },
  throttled: { meaning: "out of CPU quota", msOf: (stall) => stall.throttled_ms },
};
const LANES = [
  ["Phases", ["phase", "wait"]],
  ["Callbacks", ["callback"]],
  ["Pool jobs", ["job"]],
];
// How much is shown on each side of the stall, in its own lengths.
const SURROUNDINGS = 0.08;
const LABELLED_SHARE = 0.07;

const isInProgress = (stall) => stall.in_progress && !stall.unfinished;

export const stallCauseTag = (stall) =>
  isInProgress(stall)
    ? causeTag("in progress")
    : causeTag(stall.exact_cause, CAUSES[stall.exact_cause]?.meaning);

// Places a stretch of time, counted from the stall's start, across the lane.
function placed(stall, startMs, ms) {
  const along = (at) =>
    Math.min(1, Math.max(0, (at / stall.ms + SURROUNDINGS) / (1 + 2 * SURROUNDINGS)));
  return { left: along(startMs), width: along(startMs + ms) - along(startMs) };
}

function block(kind, colour, { left, width }, label) {
  const attributes = { class: kind, "data-colour": colour, title: label };
  const place = { "--left": cssPercent(left), "--width": cssPercent(width) };
  return html(
    "div",
    { ...attributes, ...place },
    width >= LABELLED_SHARE && html("span", {}, label),
  );
}

function eventBlock(stall, event) {
  const name = event.kind === "phase" ? phaseName(event.phase) : printable(event.name);
  const colour = { wait: "wait", job: "disk" }[event.kind] ?? event.phase;
  return block(
    "block",
    colour,
    placed(stall, event.start_ms, event.ms),
    `${name} · ${duration(event.ms)}`,
  );
}

function causeBlocks(stall) {
  let start = 0;
  return Object.entries(CAUSES)
    .map(([cause, { msOf }]) => [cause, msOf(stall)])
    .filter(([, ms]) => ms > 0)
    .map(([cause, ms]) => {
      const place = placed(stall, start, ms);
      start += ms;
      return block("block", cause, place, `${cause} · ${duration(ms)}`);
    });
}

function lane(name, blocks) {
  return [html("div", { class: "lane-name" }, name), html("div", { class: "lane" }, blocks)];
}

function drawTimeline(stall, timeline) {
  const inView = timeline.filter((event) => placed(stall, event.start_ms, event.ms).width > 0);
  const lanes = LANES.flatMap(([name, kinds]) => {
    const events = inView.filter(({ kind }) => kinds.includes(kind));
    return events.length
      ? lane(
          name,
          events.map((event) => eventBlock(stall, event)),
        )
      : [];
  });
  const extent = block("extent", undefined, placed(stall, 0, stall.ms), duration(stall.ms));
  return html(
    "div",
    { class: "timeline" },
    lane("", extent),
    lanes,
    lane("Cause, in total", causeBlocks(stall)),
  );
}

function describeStack({ stack, stack_samples: samples }) {
  const frames = stack.map((name) => html("li", {}, printable(name)));
  const source = samples > 1 ? `; sampled ${samples} times` : "";
  return [
    html("ol", { class: "stack code" }, frames),
    html("span", { class: "note" }, `innermost first${source}`),
  ];
}

function headlineOf(stall) {
  const [length, phase] = [duration(stall.ms), phaseName(stall.phase)];
  if (isInProgress(stall))
    return `Worker ${stall.worker} has a stall in progress: ${length} so far, in ${phase}`;
  const meaning = CAUSES[stall.exact_cause]?.meaning ?? printable(stall.exact_cause);
  const end = stall.unfinished ? ", until the daemon died" : "";
  return `Worker ${stall.worker} stalled for ${length} in ${phase}${end}: ${meaning}`;
}

export function describeStall(stall, timeline) {
  const milliseconds = String(new Date(stall.time).getMilliseconds()).padStart(3, "0");
  const among =
    stall.callbacks > 1 ? `, the longest of ${stall.callbacks.toLocaleString("en")}` : "";
  return [
    html("h3", {}, headlineOf(stall)),
    html(
      "dl",
      { class: "facts" },
      fact(
        "Began",
        `${moment(stall.time)}.${milliseconds}, and delayed ${counted(stall.delayed_requests, "request")}`,
      ),
      fact("Callback", code(stall.callback), ` for ${duration(stall.callback_ms)}${among}`),
      stall.request ? fact(stall.request_waited ? "Held up" : "Request", code(stall.request)) : [],
      stall.syscall ? fact("Asleep in", code(stall.syscall)) : [],
      stall.stack?.length ? fact("Stack", describeStack(stall)) : [],
    ),
    drawTimeline(stall, timeline),
  ];
}
