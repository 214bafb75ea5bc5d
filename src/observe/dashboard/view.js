// What the user has chosen to look at. It is kept in the address, so that a reload or a link shows
// the same. Times are milliseconds since 1970.
//   worker  a number, or "all"
//   period  a key of PERIODS
//   upTo    the list of stalls ends here, not at the newest
//   at      {since, until}: the stretch of a chart that was clicked
//   stall   the key of the chosen stall

export const PERIODS = {
  "1m": { seconds: 60, name: "minute" },
  "5m": { seconds: 300, name: "5 minutes" },
};
const DEFAULTS = { worker: "all", period: "1m" };

export function viewInAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const text = (name, pattern) => fields.get(name)?.match(pattern)?.[0];
  const numbers = (name, pattern) => text(name, pattern)?.split("-").map(Number) ?? [];
  const [since, until] = numbers("at", /^\d{1,14}-\d{1,14}$/);
  return {
    worker: numbers("worker", /^\d{1,6}$/)[0] ?? DEFAULTS.worker,
    period: Object.hasOwn(PERIODS, fields.get("period")) ? fields.get("period") : DEFAULTS.period,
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
