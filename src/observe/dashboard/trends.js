// What happened over the chosen period: the charts, and a row of small ones for each worker.
import { Chart } from "./chart.js";
import { byId, chooseWithArrows, html, markChosen, setText, svg, syncRows } from "./dom.js";
import { amount, duration, percent } from "./format.js";
import { samplesSince, storedSamples } from "./history.js";
import { incidentsOf } from "./incidents.js";
import { ALL_PHASES, phaseName } from "./phases.js";
import { lines, roundUp, scales, stacked } from "./plot.js";
import { isLive, liveSeconds, shownPeriod } from "./view.js";

const PHASE_SERIES = ALL_PHASES.map((phase, i) => ({
  name: phaseName(phase),
  colour: phase,
  pick: (sample) => sample.shares[i],
}));
const series = (name, colour, field) => ({ name, colour, pick: (sample) => sample[field] });
const LAG_MAX = series("max", "lag", "lagMax");

const timeChart = (parent, options) =>
  new Chart(byId(parent), { format: duration, leastTop: 1, ...options });

const charts = [
  new Chart(byId("phase-chart"), {
    title: "Time by phase",
    series: PHASE_SERIES,
    format: (share) => percent(share).replace(".0%", "%"),
    leastTop: 0.01,
    isStacked: true,
  }),
  new Chart(byId("job-chart"), {
    title: "Jobs",
    series: [series("per second", "disk", "jobRate")],
    format: amount,
    leastTop: 2,
  }),
  new Chart(byId("rate-chart"), {
    title: "Requests",
    series: [series("per second", "request", "requestRate")],
    format: amount,
    leastTop: 2,
  }),
  timeChart("pool-chart", {
    title: "Job p99",
    series: [
      series("waiting", "pool-wait", "poolWaitP99"),
      series("running", "disk", "poolRunP99"),
    ],
  }),
];
const requestChart = timeChart("request-chart", {
  title: "Request latency, log scale",
  hint: "incidents are red; click anywhere to see why",
  series: [series("max", "wait", "requestMax"), series("p99", "request", "requestP99")],
  // A slow download, a spike and an ordinary request all have to show.
  bottom: 0.01,
});
const lagChart = timeChart("lag-chart", {
  title: "Loop lag",
  hint: "a triangle marks a stall",
  series: [LAG_MAX, series("p99", "lag-p99", "lagP99")],
});

const workerRows = byId("worker-rows");
chooseWithArrows(workerRows);

// A young daemon's charts widen with its age, from this.
const SHORTEST_PERIOD_MS = 20e3;
const STRIP = { width: 300, upper: 1, height: 22 };

function makeWorkerRow({ id }, onWorker) {
  const strip = () =>
    html(
      "td",
      { class: "strip" },
      svg("svg", { viewBox: "0 0 300 24", preserveAspectRatio: "none", "aria-hidden": true }),
    );
  const figure = (optional) => html("td", { class: optional ? "number optional" : "number" });
  const name = html(
    "th",
    { scope: "row" },
    html("button", { "aria-label": `Worker ${id}` }, String(id)),
  );
  return html(
    "tr",
    { onclick: () => onWorker(id) },
    name,
    strip(),
    figure(),
    strip(),
    figure(),
    figure(true),
    figure(true),
  );
}

function updateWorkerRow(row, worker, samples, { phaseScale, lagScale }) {
  const [, phases, busy, lag, lagP99, rate, connections] = row.cells;
  phases.firstChild.replaceChildren(...stacked(PHASE_SERIES, samples, phaseScale));
  lag.firstChild.replaceChildren(...lines([LAG_MAX], samples, lagScale));
  setText(busy, percent(worker.utilization));
  setText(lagP99, duration(worker.lag_ms.p99));
  setText(rate, amount(worker.requests.per_second));
  setText(connections, amount(worker.connections));
  row.classList.toggle("blocked", worker.blocked !== null);
}

// All rows share their scales, so that the odd one stands out.
function showWorkers({ stats, slots, view }, period, onWorker) {
  const samples = new Map(
    stats.workers.map(({ id }) => [id, samplesSince(slots, id, period.from)]),
  );
  const all = [...samples.values()].flat();
  const highest = (pick, least) =>
    roundUp(all.reduce((top, one) => Math.max(top, pick(one)), least));
  const busyTop = highest(({ shares }) => shares.reduce((sum, share) => sum + share), 0.1);
  const lagTop = highest(LAG_MAX.pick, stats.stall_threshold_ms);
  setText(byId("phase-scale"), `, 0 to ${percent(busyTop)} of the time`);
  setText(byId("lag-scale"), `, 0 to ${duration(lagTop)}`);
  const shared = {
    phaseScale: scales({ ...period, top: busyTop }, STRIP),
    lagScale: scales({ ...period, top: lagTop }, STRIP),
  };
  syncRows(
    workerRows,
    stats.workers,
    (worker) => worker.id,
    (worker) => makeWorkerRow(worker, onWorker),
    (row, worker) => updateWorkerRow(row, worker, samples.get(worker.id), shared),
  );
  markChosen(workerRows, view.worker);
}

function livePeriod({ slots, stats, view }) {
  const to = slots.at(-1)?.end ?? Date.parse(stats.time);
  const recordedMs = Math.max(SHORTEST_PERIOD_MS, to - (slots[0]?.start ?? to));
  return { from: to - Math.min(1000 * liveSeconds(view), recordedMs), to };
}

function charted(state) {
  const { view, stored } = state;
  if (isLive(state)) {
    const period = livePeriod(state);
    return { ...period, samples: samplesSince(state.slots, view.worker, period.from) };
  }
  const { since: from, until: to } = shownPeriod(state);
  return { from, to, samples: stored.answer ? storedSamples(stored.answer, view.worker) : [] };
}

export function showTrends(state, { onWorker, onStretch }) {
  const { from, to, samples } = charted(state);
  const gaps = samples.filter(({ isGap }) => isGap);
  const bands = gaps.map(({ start, end }) => ({
    kind: "gap",
    label: "not recorded",
    since: start,
    until: end,
  }));
  if (state.asked) bands.push({ kind: "chosen", ...state.asked });
  const drawing = { from, to, samples, bands, onChoose: (at) => onStretch(at, "incidents") };
  for (const chart of charts) chart.show(drawing);
  lagChart.show({
    ...drawing,
    onChoose: (at) => onStretch(at, "stalls"),
    isMarked: ({ lagMax }) => lagMax >= state.stats.stall_threshold_ms,
  });

  const incidents = incidentsOf(state).map(({ since, until }) => ({
    kind: "incident",
    since,
    until,
  }));
  const middles = incidents.map(
    ({ since, until }) => (Math.max(since, from) + Math.min(until, to)) / 2,
  );
  requestChart.show({
    ...drawing,
    bands: [...incidents, ...bands],
    isMarked: ({ start, end }) => middles.some((middle) => start < middle && middle <= end),
  });
  showWorkers(state, livePeriod(state), onWorker);
}
