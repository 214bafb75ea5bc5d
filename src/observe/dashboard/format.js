// Numbers, times and other people's text, as the page shows them.

const threeDigits = (value) => String(Number(value.toPrecision(3)));

export function duration(ms) {
  if (!(ms >= 0.0005)) return "0";
  if (ms < 0.9995) return `${Math.round(ms * 1000)} µs`;
  if (ms < 999.5) return `${threeDigits(ms)} ms`;
  if (ms < 120e3) return `${threeDigits(ms / 1e3)} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  if (ms < 172800e3) return `${Math.round(ms / 3600e3)} h`;
  return `${Math.round(ms / 86400e3)} days`;
}

export const milliseconds = (ms) => `${ms.toFixed(1)} ms`;

export function amount(value) {
  if (value < 999.5) return threeDigits(value);
  return value < 999500 ? `${threeDigits(value / 1e3)}k` : `${threeDigits(value / 1e6)}M`;
}

export function percent(share) {
  if (!(share > 0)) return "0%";
  if (share < 0.001) return "<0.1%";
  return `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const clock = (time) => new Date(time).toTimeString().slice(0, 8);

export function day(time) {
  const date = new Date(time);
  const parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

// The time of day, after the date unless that is today.
export const moment = (time) =>
  day(time) === day(Date.now()) ? clock(time) : `${day(time)} ${clock(time)}`;

export const stretch = ({ since, until }) =>
  `${moment(since)} to ${day(since) === day(until) ? clock(until) : moment(until)}`;

// The last millisecond of the minute or second that `text` names, or undefined. Without a date,
// that is the last time up to `now` that the local clock read so.
export function parseMoment(text, now) {
  const match = text.match(
    /^(?:(\d{4}-\d\d-\d\d)[ T]+)?([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?$/,
  );
  if (!match) return undefined;
  const [, date, hours, minutes, seconds] = match;
  const start = new Date(date ? `${date}T12:00` : now);
  if (date && day(start) !== date) return undefined;
  start.setHours(hours, minutes, seconds ?? 0, 0);
  if (!date && start > now) start.setDate(start.getDate() - 1);
  return start > 0 ? start.getTime() + (seconds ? 999 : 59999) : undefined;
}

// Control and formatting characters would hide or reorder the text around them.
export const printable = (text) =>
  (text ?? "").replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
