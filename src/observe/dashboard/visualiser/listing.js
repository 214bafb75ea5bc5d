// Numbered lines of code that wrap, on which lines of the scenario can be marked.
import { html, redraw, reveal } from "../dom.js";

export class Listing {
  // `comment` finds where a line's comment starts.
  constructor(node, comment) {
    Object.assign(this, { node, comment, lines: [], marked: [] });
  }

  // Each line is {text, line}: `line` is the scenario's line that it stands for.
  show(lines) {
    const { node } = this;
    this.lines = lines;
    while (node.children.length > lines.length) node.lastChild.remove();
    lines.forEach(({ text }, index) => {
      const row = node.children[index] ?? node.appendChild(html("div"));
      redraw(row, text, () => {
        const start = this.comment.exec(text)?.index ?? text.length;
        return [text.slice(0, start), html("span", { class: "comment" }, text.slice(start))];
      });
    });
  }

  // `marks` gives a line of the scenario for each class. The first that is found is scrolled to.
  mark(marks) {
    for (const row of this.marked) row.className = "";
    this.marked = Object.entries(marks).flatMap(([name, wanted]) => {
      const row = wanted && this.node.children[this.lines.findIndex(({ line }) => line === wanted)];
      if (!row) return [];
      row.classList.add(name);
      return [row];
    });
    if (this.marked.length) reveal(this.marked[0], this.node.closest(".code-pane"));
  }
}
