// What the user has chosen to look at. It is kept in the address, so that a reload or a link shows
// the same. Times are milliseconds since 1970.
//   worker  a number, or "all"
//   period  a key of PERIODS
//   end     the period ends here, not now
//   upTo    the list of stalls ends here, not at the newest
//   at      {since, until}: the stretch of a chart that was clicked
//   stall   the key of the chosen stall

export const PERIODS = {
  "1m": { seconds: 60, name: "minute" },
  "5m": { seconds: 300, name: "5 minutes" },
  "1h": { seconds: 3600, name: "hour" },
  "6h": { seconds: 6 * 3600, name: "6 hours" },
  "24h": { seconds: 24 * 3600, name: "24 hours" },
  "7d": { seconds: 7 * 24 * 3600, name: "7 days" },
};
// The daemon has this much in memory, by worker and by the second. The rest is in its stored history.
export const LIVE_SECONDS = 300;
const DEFAULTS = { worker: "all", period: "1m" };

// Memory does not reach back past a restart, which shows as an event from before this daemon's start.
export function isLive({ view: { period, end }, stats, incidents }) {
  const hasRestart = incidents.answer?.events.some(
    ({ time, event }) => event !== "start" && time < stats.start_time,
  );
  return !end && PERIODS[period].seconds <= LIVE_SECONDS && !hasRestart;
}

export const liveSeconds = ({ period }) => Math.min(LIVE_SECONDS, PERIODS[period].seconds);

export function shownPeriod({ view, stats }) {
  const until = view.end ?? Date.parse(stats.time);
  return { since: Math.max(0, until - 1000 * PERIODS[view.period].seconds), until };
}

export function viewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const text = (name, pattern) => fields.get(name)?.match(pattern)?.[0];
  const numbers = (name, pattern) => text(name, pattern)?.split("-").map(Number) ?? [];
  const [since, until] = numbers("at", /^\d{1,14}-\d{1,14}$/);
  return {
    worker: numbers("worker", /^\d{1,6}$/)[0] ?? DEFAULTS.worker,
    period: Object.hasOwn(PERIODS, fields.get("period")) ? fields.get("period") : DEFAULTS.period,
    end: numbers("end", /^\d{1,14}$/)[0],
    upTo: numbers("upTo", /^\d{1,14}$/)[0],
    at: since <= until ? { since, until } : undefined,
    stall: text("stall", /^[1-9]\d{0,15}-\d{1,14}$/),
  };
}

export function putInAddress(view) {
  const fields = Object.entries({ ...view, at: view.at && `${view.at.since}-${view.at.until}` });
  const hash = String(
    new URLSearchParams(fields.filter(([key, value]) => value !== DEFAULTS[key])),
  );
  history.replaceState(null, "", hash ? `#${hash}` : location.pathname + location.search);
}
