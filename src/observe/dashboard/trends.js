// What happened over the chosen period: the charts, and a row of small ones for each worker.
import { Chart } from "./chart.js";
import { byId, chooseWithArrows, html, markChosen, setText, svg, syncRows } from "./dom.js";
import { amount, duration, percent } from "./format.js";
import { samplesSince } from "./history.js";
import { ALL_PHASES, phaseName } from "./phases.js";
import { lines, scales, stacked } from "./plot.js";

const PHASE_SERIES = ALL_PHASES.map((phase, i) => ({
  name: phaseName(phase),
  colour: phase,
  pick: (sample) => sample.shares[i],
}));
const series = (name, colour, field) => ({ name, colour, pick: (sample) => sample[field] });
const LAG_MAX = series("max", "lag", "lagMax");

const timeChart = (parent, title, ...shown) =>
  new Chart(byId(parent), { title, series: shown, format: duration, leastTop: 1 });
const rateChart = (parent, title, shown) =>
  new Chart(byId(parent), { title, series: [shown], format: amount, leastTop: 2 });

const charts = [
  new Chart(byId("phase-chart"), {
    title: "Time by phase",
    series: PHASE_SERIES,
    format: (share) => percent(share).replace(".0%", "%"),
    leastTop: 0.01,
    isStacked: true,
  }),
  timeChart("request-chart", "Request duration", series("p99", "request", "requestP99")),
  rateChart("job-chart", "Jobs", series("per second", "disk", "jobRate")),
  timeChart(
    "pool-chart",
    "Job p99",
    series("waiting", "pool-wait", "poolWaitP99"),
    series("running", "disk", "poolRunP99"),
  ),
];
const lagChart = timeChart("lag-chart", "Loop lag", LAG_MAX, series("p99", "lag-p99", "lagP99"));

const workerRows = byId("worker-rows");
chooseWithArrows(workerRows);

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

function updateWorkerRow(row, worker, samples, period, lagTop) {
  const [, phases, busy, lag, ...figures] = row.cells;
  phases.firstChild.replaceChildren(
    ...stacked(PHASE_SERIES, samples, scales({ ...period, top: 1 }, STRIP)),
  );
  lag.firstChild.replaceChildren(
    ...lines([LAG_MAX], samples, scales({ ...period, top: lagTop }, STRIP)),
  );
  setText(busy, percent(worker.utilization));
  [
    duration(worker.lag_ms.p99),
    amount(worker.requests.per_second),
    amount(worker.connections),
  ].forEach((text, i) => setText(figures[i], text));
  row.classList.toggle("blocked", worker.blocked !== null);
}

function showWorkers({ stats, slots, worker: chosen }, period, onWorker) {
  const lags = samplesSince(slots, "all", period.from).map(LAG_MAX.pick);
  const lagTop = Math.max(stats.stall_threshold_ms, ...lags);
  setText(byId("lag-scale"), `0 to ${duration(lagTop)}`);
  syncRows(
    workerRows,
    stats.workers,
    (worker) => worker.id,
    (worker) => makeWorkerRow(worker, onWorker),
    (row, worker) =>
      updateWorkerRow(row, worker, samplesSince(slots, worker.id, period.from), period, lagTop),
  );
  markChosen(workerRows, chosen);
}

export function showTrends(state, { onWorker, onStall }) {
  const to = state.slots.at(-1)?.end ?? Date.parse(state.stats.time);
  const period = { from: to - 1000 * state.periodSeconds, to };
  const samples = samplesSince(state.slots, state.worker, period.from);
  const stalls = state.stalls.filter(({ time }) => Date.parse(time) >= period.from);
  for (const chart of charts) chart.show({ samples, ...period });
  lagChart.show({ samples, ...period, stalls, onStall });
  showWorkers(state, period, onWorker);
}
