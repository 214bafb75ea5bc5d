// Figures and other people's text, as the page shows them.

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

// The time of day, after the date unless that is today.
export function moment(time) {
  const date = new Date(time);
  if (date.toDateString() === new Date().toDateString()) return clock(time);
  return `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} ${clock(time)}`;
}

// Control and formatting characters would hide or reorder the text around them.
export const printable = (text) =>
  (text ?? "").replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);
