// What /stats says: the ring, the tiles, the latency split and the pool.
import { byId, cssPercent, html, setText, syncRows } from "./dom.js";
import { amount, counted, duration, percent } from "./format.js";
import { ALL_PHASES, phaseName } from "./phases.js";
import { Ring } from "./ring.js";
import { PERIODS } from "./view.js";

const ring = new Ring(byId("ring"));

const LATENCY_PARTS = [
  ["duration_ms", "Whole request", "request"],
  ["loop_wait_ms", "Waiting for the loop", "lag"],
  ["pool_wait_ms", "Waiting for the pool", "pool-wait"],
  ["disk_ms", "Disk", "disk"],
  ["send_ms", "Sending", "send"],
];

function showRing(figures, blocked) {
  const busyMs = ALL_PHASES.reduce((sum, phase) => sum + figures.phases[phase].ms, 0);
  const partOf = (phase) => figures.phases[phase].ms / (busyMs || 1);
  const textOf = (phase) => percent(partOf(phase));
  ring.show({
    headline: percent(figures.utilization),
    caption: "busy",
    gauge: figures.utilization,
    description: ALL_PHASES.map((phase) => `${phaseName(phase)} ${textOf(phase)}`).join(", "),
    current: blocked?.phase,
    partOf,
    textOf,
  });
}

function showLatency(requests) {
  const longest = Math.max(...LATENCY_PARTS.map(([field]) => requests[field].p99)) || 1;
  const makeRow = ([, name, colour]) =>
    html(
      "tr",
      { "data-colour": colour },
      html("th", { scope: "row" }, name),
      html("td", { class: "optional" }, html("div", { class: "bar" })),
      [1, 2, 3].map(() => html("td", { class: "number" })),
    );
  syncRows(
    byId("latency-rows"),
    LATENCY_PARTS,
    ([field]) => field,
    makeRow,
    (row, [field]) => {
      const { p50, p99, max } = requests[field];
      row.style.setProperty("--width", cssPercent(p99 / longest));
      [p50, p99, max].forEach((ms, i) => setText(row.cells[2 + i], duration(ms)));
    },
  );
}

export function showFigures({ stats, view }) {
  const figures = stats.workers.find(({ id }) => id === view.worker) ?? stats.total;
  const { requests, pool } = figures;
  const blocked =
    figures === stats.total ? stats.workers.find((one) => one.blocked)?.blocked : figures.blocked;
  showRing(figures, blocked);
  showLatency(requests);
  const { name } = Object.values(PERIODS).find(({ seconds }) => seconds === stats.window_seconds);
  for (const label of document.querySelectorAll(".stats-period")) setText(label, `last ${name}`);
  const texts = {
    about: `${stats.version} · ${counted(stats.workers.length, "worker")} · up ${duration(1000 * Math.ceil(stats.uptime_seconds))}`,
    rate: amount(requests.per_second),
    "request-p99": duration(requests.duration_ms.p99),
    "lag-p99": duration(figures.lag_ms.p99),
    "lag-max": duration(figures.lag_ms.max),
    connections: amount(figures.connections),
    turns: amount(figures.iterations / (stats.covered_seconds || 1)),
    lateness: duration(figures.timer_lateness_ms.p99),
    "pool-running": `${pool.running} of ${pool.threads}`,
    "pool-queued": amount(pool.queued),
    "pool-rate": amount(pool.jobs / (stats.covered_seconds || 1)),
    "pool-wait": duration(pool.wait_ms.p99),
  };
  for (const [id, text] of Object.entries(texts)) setText(byId(id), text);
}
