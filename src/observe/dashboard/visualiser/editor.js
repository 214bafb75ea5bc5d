// The scenario's text and its JavaScript. A transparent text field lies over a listing of the same
// text, which gives it line numbers and marks.
import { byId } from "../dom.js";
import { Listing } from "./listing.js";

const field = byId("source");
const source = new Listing(byId("source-lines"), /(?<=^|[ \t])#/);
const javascript = new Listing(byId("javascript"), /(?<=^\s*)\/\//);

function showSource() {
  source.show(field.value.split("\n").map((text, index) => ({ text, line: index + 1 })));
}

// Unlike setting the value, insertText can be undone.
function keepIndent(event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const before = field.value.slice(0, field.selectionStart);
  const [indent] = before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]*/);
  if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
}

export const sourceText = () => field.value;

export function setSourceText(text) {
  field.value = text;
  showSource();
  byId("editor").scrollTop = 0;
}

// Without `lines`, those of the last text that parsed stay, greyed.
export function showJavaScript(lines) {
  byId("javascript").classList.toggle("outdated", !lines);
  if (lines) javascript.show(lines);
}

export function markLines({ faulty, runs, queuedIt }) {
  const marks = { faulty, runs, "queued-it": queuedIt };
  source.mark(marks);
  javascript.mark(byId("javascript").classList.contains("outdated") ? {} : marks);
}

export function listenToEditor(onEdit) {
  field.addEventListener("keydown", keepIndent);
  field.addEventListener("input", () => {
    showSource();
    onEdit();
  });
}
