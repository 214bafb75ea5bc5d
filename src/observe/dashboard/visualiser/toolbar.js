// The choices above the code: the tour and the drafts, the model and the worker; and the verbs.
import { byId, html, redraw, syncOptions, syncRows } from "../dom.js";
import { printable } from "../format.js";
import { drafts } from "./drafts.js";

const makeSwitch = ({ name, title }) =>
  html("label", {}, html("input", { type: "radio", name: "model", value: name }), title);

function showPrograms({ catalogue: { examples }, program }) {
  const own = drafts().map(({ name, title }) => [name, printable(title)]);
  const tour = examples.map(({ name, title }, index) => [name, `${index + 1}. ${title}`]);
  const isListed = [...own, ...tour].some(([name]) => name === program);
  if (!isListed) own.unshift([program, "From a link"]);
  syncOptions(byId("drafts"), own);
  syncOptions(byId("examples"), tour);
  byId("drafts").hidden = own.length === 0;
  byId("example").value = program;
}

function describeVerb({ usage, block, help, models }, model) {
  const isLacking = !models.includes(model);
  return html(
    "div",
    { class: isLacking && "lacking" },
    html("dt", {}, html("code", {}, usage), block && html("small", {}, " + block")),
    html("dd", {}, help, isLacking && html("i", {}, " Not in this model.")),
  );
}

export function showToolbar(state) {
  const { catalogue, model, workers, worker, running } = state;
  showPrograms(state);
  syncRows(
    byId("models"),
    catalogue.models,
    ({ name }) => name,
    makeSwitch,
    (label, { name }) => (label.firstChild.checked = name === model),
  );
  syncOptions(
    byId("worker"),
    workers.map((id) => [id, `Worker ${id}`]),
    worker,
  );
  byId("to-dashboard").href = worker ? `./#worker=${worker}` : "./";
  byId("run").disabled = !catalogue.allowed;
  byId("stop").hidden = !running;
  redraw(byId("verbs"), model, () => catalogue.verbs.map((verb) => describeVerb(verb, model)));
}

export function showMatchingVerbs(verbs) {
  const cell = (text) => html("td", {}, html("code", {}, printable(text)));
  const rows = (verbs ?? []).map((verb) => html("tr", {}, cell(verb.javascript), cell(verb.usage)));
  byId("matching-verbs").tBodies[0].replaceChildren(...rows);
  byId("matching-verbs").hidden = rows.length === 0;
}
