// Samples as SVG shapes. A sample is flat from its start to its end, as it was measured.
import { svg } from "./dom.js";

// Maps a period and the values from 0 to `top` onto a box. With a `bottom` above 0, they go from
// there on a logarithmic scale.
export function scales({ from, to, top, bottom = 0 }, { left = 0, width, upper = 0, height }) {
  const partOf = (value) =>
    bottom ? Math.log(value / bottom) / Math.log(top / bottom) : value / top;
  const clamp = (part) => Math.min(1, Math.max(0, part));
  const round = (pixels) => Math.round(10 * pixels) / 10;
  return {
    x: (time) => round(left + width * clamp((time - from) / (to - from))),
    y: (value) => round(upper + height * (1 - clamp(partOf(value)))),
  };
}

function steps(samples, values, { x, y }) {
  return samples.map((sample, i) => `V${y(values[i])}H${x(sample.end)}`).join("");
}

function area(colour, samples, values, scale, kind) {
  const d = `M${scale.x(samples[0].start)},${scale.y(0)}${steps(samples, values, scale)}V${scale.y(0)}Z`;
  return svg("path", { class: kind, "data-colour": colour, d });
}

// Each series lies on those before it. The tallest is drawn first, and the rest cover its foot.
export function stacked(series, samples, scale) {
  const shapes = [];
  let tops = samples.map(() => 0);
  for (const { colour, pick } of series) {
    if (!samples.some(pick)) continue;
    tops = tops.map((top, i) => top + pick(samples[i]));
    shapes.unshift(area(colour, samples, tops, scale, "layer"));
  }
  return shapes;
}

export function lines(series, samples, scale) {
  if (samples.length === 0) return [];
  return series.flatMap(({ colour, pick }) => {
    const values = samples.map(pick);
    const d = `M${scale.x(samples[0].start)},${scale.y(values[0])}${steps(samples, values, scale)}`;
    const line = svg("path", { class: "line", "data-colour": colour, d });
    return [area(colour, samples, values, scale, "wash"), line];
  });
}

// The least of 1, 2, 3, 4, 6, 8, 10, 20... that is not below `value`.
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 3, 4, 6, 8, 10].find((step) => step * power >= value * 0.999999);
}
