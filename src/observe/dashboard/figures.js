// What /stats says: the ring, the tiles, the latency split and the pool.
import { reasonFor } from "./api.js";
import { byId, cssPercent, html, setText, syncRows } from "./dom.js";
import { amount, counted, duration, moment, percent } from "./format.js";
import { ALL_PHASES, phaseName } from "./phases.js";
import { Ring } from "./ring.js";
import { PERIODS, isLive } from "./view.js";

const ring = new Ring(byId("ring"));

const TILES = [
  ["rate", amount],
  ["request-p99", duration],
  ["lag-p99", duration],
  ["lag-max", duration],
];
const LATENCY_PARTS = [
  ["duration_ms", "Whole request", "request"],
  ["handshake_ms", "TLS handshake", "next_tick"],
  ["loop_wait_ms", "Waiting for the loop", "lag"],
  ["pool_wait_ms", "Waiting for the pool", "pool-wait"],
  ["disk_ms", "Disk", "disk"],
  ["send_ms", "Waiting to be written", "check"],
  ["client_ms", "Waiting for the client", "send"],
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

function showTiles(figures, state) {
  const { view, stored } = state;
  const summary = stored.answer?.summary;
  const recordedSeconds = stored.answer?.seconds.reduce((sum, seconds) => sum + seconds, 0);
  const { requests, lag_ms: lag } = figures;
  const values = isLive(state)
    ? [requests.per_second, requests.duration_ms.p99, lag.p99, lag.max]
    : recordedSeconds && [
        summary.requests / recordedSeconds,
        summary.request_p99_ms,
        summary.lag_p99_ms,
        summary.lag_max_ms,
      ];
  TILES.forEach(([id, format], i) => setText(byId(id), values ? format(values[i]) : "–"));
  setText(byId("lag-p99-name"), isLive(state) ? "Lag p99" : "Lag p99, worst second");
  const { name } = PERIODS[view.period];
  const period = view.end ? `the ${name} up to ${moment(view.end)}` : `last ${name}`;
  for (const label of document.querySelectorAll(".shown-period")) setText(label, period);
  setText(
    byId("stored-problem"),
    stored.failure ? `No history: ${reasonFor(stored.failure)}.` : "",
  );
}

export function showFigures(state) {
  const { stats, view } = state;
  const figures = stats.workers.find(({ id }) => id === view.worker) ?? stats.total;
  const { requests, pool } = figures;
  const blocked =
    figures === stats.total ? stats.workers.find((one) => one.blocked)?.blocked : figures.blocked;
  showRing(figures, blocked);
  showTiles(figures, state);
  showLatency(requests);
  const { name } = Object.values(PERIODS).find(({ seconds }) => seconds === stats.window_seconds);
  for (const label of document.querySelectorAll(".stats-period")) setText(label, `last ${name}`);
  const texts = {
    about: `${stats.version} · ${counted(stats.workers.length, "worker")} · up ${duration(1000 * Math.ceil(stats.uptime_seconds))}`,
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
