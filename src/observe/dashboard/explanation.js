// An answer of /why, laid out as `phasectl why` prints it. The sentences are the daemon's.
import { html } from "./dom.js";
import { duration, moment, printable, stretch } from "./format.js";
import { causeTag, code, fact } from "./facts.js";
import { periodOf } from "./history.js";

function describeCause({ cause, evidence, advice }) {
  return html(
    "div",
    { class: "cause" },
    html("p", {}, causeTag(cause), " ", printable(evidence)),
    advice ? html("p", { class: "note" }, printable(advice)) : [],
  );
}

const ranking = (items, field) =>
  items.flatMap((item, index) => [
    index ? ", " : "",
    code(item[field]),
    ` (${item.slow_requests.toLocaleString("en")})`,
  ]);

function describeRequest({ ms, path, host, client, status, stages_ms: stages }) {
  const [stage, stageMs] = Object.entries(stages).sort((a, b) => b[1] - a[1])[0];
  const where = stageMs ? `; ${duration(stageMs)} in the ${stage} stage` : "";
  const result = status ? `status ${status}` : "still waiting";
  return html(
    "div",
    {},
    `${duration(ms)} `,
    code(`${host ?? ""}${path}`),
    ` for ${printable(client)}, ${result}${where}`,
  );
}

function describeStall({ ms, worker, callback }) {
  return html("div", {}, `${duration(ms)} on worker ${worker}, in `, code(callback));
}

function describeEvent({ time, event, detail }) {
  return html("div", {}, `${moment(time)} ${event}${detail ? `: ${printable(detail)}` : ""}`);
}

export function describeWhy(why) {
  const listed = (name, items) => (items.length ? fact(name, items) : []);
  const ongoing = why.ongoing ? ", and still going on" : "";
  return [
    html("h3", {}, printable(why.summary)),
    html("p", { class: "note" }, `${stretch(periodOf(why))}${ongoing}; ${why.coverage_text}`),
    why.headline && why.headline !== why.summary ? html("p", {}, printable(why.headline)) : [],
    why.causes.map(describeCause),
    html(
      "dl",
      { class: "facts" },
      listed("Paths", ranking(why.paths, "path")),
      listed("Clients", ranking(why.clients, "address")),
      listed("Slowest", why.slowest.slice(0, 3).map(describeRequest)),
      listed("Longest stall", why.stalls.slice(0, 1).map(describeStall)),
      listed("Events", why.events.map(describeEvent)),
      listed("Ruled out", why.ruled_out.join(", ")),
    ),
  ].flat();
}
