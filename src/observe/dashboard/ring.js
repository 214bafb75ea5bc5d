// The loop as a ring of phases, clockwise from the top, with the two queues inside it.
import { setText, svg } from "./dom.js";
import { PHASES, PURPOSES, QUEUES, phaseName } from "./phases.js";

const OUTER = 132;
const INNER = 102;
const MIDDLE = (OUTER + INNER) / 2;
// Angles are in turns.
const STEP = 1 / PHASES.length;
const GAP = 0.006;
const TIP = 0.014;
const SLIVER = 0.025;
const GAUGE_RADIUS = 93;
const QUEUE_WIDTH = 54;

function at(radius, turns) {
  const angle = 2 * Math.PI * turns;
  return [radius * Math.sin(angle), -radius * Math.cos(angle)].map((n) => Number(n.toFixed(2)));
}

// The first `part` of a phase's stretch of the ring, as an arrow that points to the next.
function arrow(index, part) {
  const from = (index - 0.5) * STEP - TIP / 2 + GAP / 2;
  const to = from + (STEP - GAP) * part;
  return [
    `M${at(OUTER, from)} A${OUTER},${OUTER} 0 0 1 ${at(OUTER, to)} L${at(MIDDLE, to + TIP)}`,
    `L${at(INNER, to)} A${INNER},${INNER} 0 0 0 ${at(INNER, from)} L${at(MIDDLE, from + TIP)}Z`,
  ].join("");
}

function station(phase, shapes, labels) {
  const title = svg("title", {}, PURPOSES[phase]);
  return svg("g", { class: "station", "data-colour": phase }, title, shapes, labels);
}

function phaseStation(phase, index) {
  const [x, y] = at(OUTER + 32, index * STEP);
  const shapes = [
    svg("path", { class: "track", d: arrow(index, 1) }),
    svg("path", { class: "fill" }),
  ];
  return station(phase, shapes, [
    svg("text", { class: "name", x, y: y - 3 }, phaseName(phase)),
    svg("text", { class: "value", x, y: y + 14 }),
  ]);
}

function queueStation(phase, index) {
  const x = index ? 35 : -35;
  const bar = { x: x - QUEUE_WIDTH / 2, y: 16, height: 6, rx: 3 };
  const shapes = [
    svg("rect", { class: "track", width: QUEUE_WIDTH, ...bar }),
    svg("rect", { class: "fill", width: 0, ...bar }),
  ];
  return station(phase, shapes, [
    svg("text", { class: "name small", x, y: 37 }, phaseName(phase)),
    svg("text", { class: "value small", x, y: 53 }),
  ]);
}

export class Ring {
  constructor(parent) {
    this.stations = new Map([
      ...PHASES.map((phase, index) => [phase, phaseStation(phase, index)]),
      ...QUEUES.map((phase, index) => [phase, queueStation(phase, index)]),
    ]);
    this.headline = svg("text", { class: "headline", y: -24 });
    this.caption = svg("text", { class: "name", y: -4 });
    this.root = svg("svg", { class: "ring", viewBox: "-196 -184 392 356", role: "img" });
    this.gauge = svg("circle", { class: "gauge", r: GAUGE_RADIUS, pathLength: 1 });
    const wholeGauge = svg("circle", { class: "gauge whole", r: GAUGE_RADIUS });
    this.root.append(
      ...this.stations.values(),
      wholeGauge,
      this.gauge,
      this.headline,
      this.caption,
    );
    parent.append(this.root);
  }

  // `partOf(phase)` fills that much of its track; `textOf(phase)` goes under its name. `gauge`
  // draws that much of a thin circle around the headline.
  show({ headline, caption, description, partOf, textOf, current, gauge = 0 }) {
    this.gauge.setAttribute("stroke-dasharray", `${gauge} 1`);
    setText(this.headline, headline);
    setText(this.caption, caption);
    this.root.setAttribute("aria-label", description);
    for (const [phase, node] of this.stations) {
      const part = partOf(phase) > 0 ? Math.min(1, Math.max(SLIVER, partOf(phase))) : 0;
      const fill = node.querySelector(".fill");
      if (QUEUES.includes(phase)) fill.setAttribute("width", QUEUE_WIDTH * part);
      else fill.setAttribute("d", part ? arrow(PHASES.indexOf(phase), part) : "");
      setText(node.querySelector(".value"), textOf(phase));
      node.classList.toggle("current", phase === current);
      node.classList.toggle("quiet", part === 0);
    }
  }
}
