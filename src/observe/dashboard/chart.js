// A chart over time. Its legend reads out the sample under the pointer, or under the arrow keys.
import { html, indexAfterKey, setText, svg } from "./dom.js";
import { clock, day, moment } from "./format.js";
import { lines, roundUp, scales, stacked } from "./plot.js";

const MARGIN = { left: 54, right: 6, top: 10, bottom: 20 };
const [MINUTE, HOUR, DAY] = [60e3, 3600e3, 86400e3];
const TICK_STEPS = [
  ...[5e3, 10e3, 15e3, 30e3],
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12, 24, 48, 72].map((count) => count * HOUR),
];
const TICK_PIXELS = 90;
// A marker can be wider than its sample, so the pointer this near to one means that sample.
const MARKER_REACH = 6;

// Round times of the local clock, each with its label: the date at midnight.
function timeTicks(from, to, step) {
  const offsetAt = (time) => MINUTE * new Date(time).getTimezoneOffset();
  const ticks = [];
  for (let local = Math.ceil((from - offsetAt(from)) / step) * step; ; local += step) {
    const time = local + offsetAt(local + offsetAt(from));
    if (time > to) return ticks;
    const label = local % DAY ? clock(time).slice(0, step < MINUTE ? 8 : 5) : day(time).slice(5);
    ticks.push({ time, label });
  }
}

// What to ask about a sample. The ends of a gap touch what was recorded, so they are left out.
function stretchOf({ start, end, isGap }) {
  const margin = isGap ? 500 : 0;
  return { since: start + margin, until: end - margin };
}

export class Chart {
  // A series is {name, colour, pick(sample)}. The value axis reaches `leastTop` at least. With a
  // `bottom`, it is logarithmic from there.
  constructor(parent, { title, hint = "", series, format, leastTop, bottom, isStacked = false }) {
    Object.assign(this, { hint, series, format, leastTop, bottom, isStacked });
    this.values = series.map(() => html("b"));
    this.when = html("span", { class: "when" });
    const keys = series.map(({ name, colour }, i) =>
      html("span", { class: "key", "data-colour": colour }, name, this.values[i]),
    );
    this.plot = svg("svg", { class: "plot", tabindex: 0, role: "img", "aria-label": title });
    const legend = html("span", { class: "legend" }, keys);
    const caption = html("figcaption", {}, html("h3", {}, title), this.when, legend);
    parent.append(html("figure", { class: "chart" }, caption, this.plot));
    this.cursor = svg("rect", { class: "cursor", y: MARGIN.top });
    this.samples = this.marked = [];
    this.listen();
  }

  middleOf(sample) {
    return this.scale.x((sample.start + sample.end) / 2);
  }

  sampleAt(x) {
    const distance = (sample) => Math.abs(this.middleOf(sample) - x);
    const near = this.marked.filter((sample) => distance(sample) <= MARKER_REACH);
    return (
      near.sort((a, b) => distance(a) - distance(b))[0] ??
      this.samples.find((sample) => this.scale.x(sample.end) >= x) ??
      this.samples.at(-1)
    );
  }

  listen() {
    const under = (event) => this.sampleAt(event.clientX - this.plot.getBoundingClientRect().left);
    const choose = (sample) => sample && this.onChoose(stretchOf(sample));
    this.plot.addEventListener("pointermove", (event) => this.point(under(event)));
    this.plot.addEventListener("click", (event) => choose(under(event)));
    this.plot.addEventListener("keydown", (event) => {
      const count = this.samples.length;
      const index = this.samples.findIndex((sample) => sample.end === this.pointedAt);
      const next = indexAfterKey(event, index < 0 ? count : index, count);
      if (next !== undefined) this.point(this.samples[next]);
      if (event.key === "Enter") choose(this.samples[index]);
    });
    for (const type of ["pointerleave", "blur"])
      this.plot.addEventListener(type, () => this.point());
  }

  point(sample) {
    this.pointedAt = sample?.end;
    const gap = sample?.isGap ? `not recorded from ${moment(sample.start)} to ` : "";
    setText(this.when, sample ? `${gap}${moment(sample.end)}` : this.hint);
    this.series.forEach(({ pick }, i) => {
      setText(this.values[i], sample && !gap ? this.format(pick(sample)) : "");
      this.values[i].parentNode.hidden =
        this.isStacked && !(sample ? pick(sample) : this.samples.some(pick));
    });
    const [left, right] = sample ? [sample.start, sample.end].map(this.scale.x) : [0, 0];
    this.cursor.setAttribute("x", left);
    this.cursor.setAttribute("width", right - left);
  }

  valueTicks(samples) {
    const peaks = samples.map((sample) => {
      const values = this.series.map(({ pick }) => pick(sample));
      return this.isStacked ? values.reduce((sum, value) => sum + value) : Math.max(...values);
    });
    const highest = Math.max(this.leastTop, ...peaks);
    if (!this.bottom) return [0, roundUp(highest) / 2, roundUp(highest)];
    const ticks = [this.bottom];
    while (ticks.at(-1) < highest) ticks.push(100 * ticks.at(-1));
    return ticks;
  }

  valueAxis(ticks, box) {
    return ticks.flatMap((value) => {
      const y = this.scale.y(value);
      return [
        svg("line", { class: "grid", x1: box.left, x2: box.left + box.width, y1: y, y2: y }),
        svg("text", { class: "value-tick", x: box.left - 8, y: y + 4 }, this.format(value)),
      ];
    });
  }

  timeAxis(from, to, box) {
    const fits = (step) => (box.width * step) / (to - from) >= TICK_PIXELS;
    const y = box.upper + box.height + 15;
    return timeTicks(from, to, TICK_STEPS.find(fits) ?? TICK_STEPS.at(-1))
      .map(({ time, label }) => ({ x: this.scale.x(time), label }))
      .filter(({ x }) => x < box.left + box.width - 24)
      .map(({ x, label }) => svg("text", { class: "time-tick", x, y }, label));
  }

  marker(sample) {
    return svg("path", { class: "marker", d: `M${this.middleOf(sample) - 4},0h8l-4,7z` });
  }

  band({ kind, label, since, until }, box) {
    const x = this.scale.x(since);
    const width = Math.max(2, this.scale.x(until) - x);
    const middle = { class: "time-tick", x: x + width / 2, y: box.upper + box.height / 2 - 4 };
    return [
      svg("rect", { class: kind, x, width, y: box.upper, height: box.height }),
      ...(label && width >= TICK_PIXELS ? [svg("text", middle, label)] : []),
    ];
  }

  // `onChoose({since, until})` hears of a click, or of Enter. `bands` are stretches to shade, each
  // {kind, label, since, until}. `isMarked(sample)` puts a triangle above a sample.
  show({ samples, from, to, bands, onChoose, isMarked = () => false }) {
    this.onChoose = onChoose;
    const { width, height } = this.plot.getBoundingClientRect();
    const box = {
      left: MARGIN.left,
      upper: MARGIN.top,
      width: Math.max(1, width - MARGIN.left - MARGIN.right),
      height: Math.max(1, height - MARGIN.top - MARGIN.bottom),
    };
    const ticks = this.valueTicks(samples);
    this.samples = samples;
    this.marked = samples.filter(isMarked);
    this.scale = scales({ from, to, top: ticks.at(-1), bottom: this.bottom }, box);
    this.cursor.setAttribute("height", box.height);
    this.plot.replaceChildren(
      ...this.valueAxis(ticks, box),
      ...this.timeAxis(from, to, box),
      ...(this.isStacked ? stacked : lines)(this.series, samples, this.scale),
      ...bands
        .filter(({ since, until }) => until > from && since < to)
        .flatMap((band) => this.band(band, box)),
      this.cursor,
      ...this.marked.map((sample) => this.marker(sample)),
    );
    this.point(samples.find((sample) => sample.end === this.pointedAt));
  }
}
