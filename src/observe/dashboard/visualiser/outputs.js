// What the scenario printed: a column for each model that has run it, and for each side of a race.
import { byId, html, reveal, setText } from "../dom.js";
import { printable } from "../format.js";

let chosenLines;
let printed = 0;

// The index of the first line at which any two columns differ, or -1.
function firstDifference(columns) {
  const outputs = columns.map(({ run }) => run.lines);
  const longest = outputs.reduce((a, b) => (b.length > a.length ? b : a), []);
  return longest.findIndex(({ text }, i) => outputs.some((lines) => lines[i]?.text !== text));
}

function makeColumn(column, { isChosen, hasHeading, partsAt, onChoose }) {
  const lines = html("ol", { class: "code", tabindex: 0, "aria-label": column.title });
  column.run.lines.forEach(({ text }, index) =>
    lines.append(html("li", { class: index === partsAt && "parts" }, printable(text))),
  );
  lines.addEventListener("click", ({ target }) => {
    const count = [...lines.children].indexOf(target) + 1;
    if (count && getSelection().isCollapsed) onChoose(column, count);
  });
  const choice = { "aria-pressed": String(isChosen), onclick: () => onChoose(column, 0) };
  return html(
    "div",
    { class: isChosen ? "output chosen" : "output" },
    hasHeading && html("button", choice, column.title),
    lines,
  );
}

function summarise(columns, partsAt) {
  if (columns.length === 0) return "";
  if (partsAt >= 0) return `they differ from line ${partsAt + 1} on`;
  if (columns.length > 1) return "the same in each";
  return columns[0].run.lines.length ? "switch the model to compare" : "nothing was printed";
}

// A column is {title, run}. `onChoose(column, count)` asks for the step at which that many of its
// lines have been printed.
export function showOutputs(columns, chosenRun, onChoose) {
  const partsAt = firstDifference(columns);
  const hadFocus = byId("outputs").contains(document.activeElement);
  const shared = { hasHeading: columns.length > 1, partsAt, onChoose };
  byId("outputs").replaceChildren(
    ...columns.map((one) => makeColumn(one, { ...shared, isChosen: one.run === chosenRun })),
  );
  setText(byId("output-note"), summarise(columns, partsAt));
  if (hadFocus) byId("outputs").querySelector(".chosen button")?.focus({ preventScroll: true });
  chosenLines = byId("outputs").querySelector(".chosen ol");
  printed = 0;
}

// Lines that the current step has yet to print stay faint. Only those that change are touched.
export function markPrinted(count) {
  if (!chosenLines) return;
  const lines = chosenLines.children;
  for (let i = Math.min(printed, count); i < Math.max(printed, count); i++)
    lines[i].classList.toggle("printed", i < count);
  printed = count;
  if (count) reveal(lines[count - 1], chosenLines);
}
