// The scenario editor: load an example, change it, and run it on a live worker.
import { Refusal, ask } from "./api.js";
import { byId, html, setText, syncRows } from "./dom.js";
import { counted, duration, printable } from "./format.js";
import { showRun } from "./stepper.js";

// Well past the daemon's own limit on a run.
const RUN_TIMEOUT_MS = 120e3;
const FIRST_EXAMPLE = "article1-slow-read";
const STALL_EXAMPLE = {
  name: "inject-a-stall",
  text: "# Holds the worker for 300 ms. Watch the lag chart and the stall list.\nsetImmediate\n  busy 300\n  log done\n",
};

const source = byId("source");
let examples = [];
let daemonStart;
let running = false;

function markLine(id, line) {
  byId(id).hidden = !line;
  byId(id).style.setProperty("--line", line ?? 0);
}

function followStep(step) {
  markLine("current-line", step?.line);
  markLine("queuing-line", step?.queued_by);
  const top = byId("current-line").offsetTop;
  const editor = byId("editor");
  if (step?.line && (top < editor.scrollTop || top > editor.scrollTop + editor.clientHeight - 24))
    editor.scrollTop = top - editor.clientHeight / 2;
}

function tell(text, isProblem = false) {
  setText(byId("outcome"), text);
  byId("outcome").classList.toggle("problem", isProblem);
}

// A run's line numbers mean nothing once the text has changed.
function sourceChanged() {
  source.rows = source.value.split("\n").length + 1;
  setText(
    byId("line-numbers"),
    Array.from({ length: source.rows - 1 }, (_, i) => i + 1).join("\n"),
  );
  markLine("faulty-line");
  showRun([], followStep);
  tell("");
}

function loadExample(name) {
  source.value = examples.find((example) => example.name === name).text;
  byId("example").value = name;
  sourceChanged();
}

function report(run) {
  showRun(run.steps, followStep);
  markLine("faulty-line", run.error_line);
  if (run.status !== "ok")
    return tell(`${run.error_line ? `Line ${run.error_line}: ` : ""}${printable(run.error)}`, true);
  const dropped = run.steps_dropped ? `, and ${run.steps_dropped} more that did not fit` : "";
  tell(
    `Ran on worker ${run.worker} in ${duration(run.ms)}: ${counted(run.steps.length, "step")}${dropped}.`,
  );
}

function reportFailure(error) {
  if (!(error instanceof Refusal)) return tell("phased did not answer.", true);
  if (error.body?.steps) return report(error.body);
  if (error.status === 403) byId("scenarios-off").hidden = false;
  tell(`Refused (${error.status}): ${printable(error.message)}`, true);
}

async function run() {
  if (running) return;
  running = true;
  sourceChanged();
  tell("Running…");
  const body = source.value;
  try {
    const result = await ask(`scenario?worker=${byId("scenario-worker").value}`, {
      body,
      timeoutMs: RUN_TIMEOUT_MS,
    });
    byId("scenarios-off").hidden = true;
    if (source.value === body) report(result);
  } catch (error) {
    reportFailure(error);
  }
  running = false;
}

async function fetchExamples() {
  const answer = await ask("scenario/examples");
  examples = [STALL_EXAMPLE, ...answer.examples];
  byId("scenarios-off").hidden = answer.allowed;
  byId("example").replaceChildren(...examples.map(({ name }) => html("option", {}, name)));
  if (source.value) byId("example").selectedIndex = -1;
  else loadExample((examples.find(({ name }) => name === FIRST_EXAMPLE) ?? examples[0]).name);
}

export function showScenarios({ stats }) {
  // A program that only borrows the admin endpoints has no scenarios.
  byId("scenarios").hidden = !stats.routes.includes("/scenario/examples");
  const makeOption = ({ id }) => html("option", { value: id }, `Worker ${id}`);
  syncRows(byId("scenario-worker"), stats.workers, ({ id }) => id, makeOption);
  if (byId("scenarios").hidden || daemonStart === stats.start_time) return;
  daemonStart = stats.start_time;
  fetchExamples().catch(() => (daemonStart = undefined));
}

source.addEventListener("input", sourceChanged);
source.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
});
byId("example").addEventListener("change", ({ target }) => loadExample(target.value));
byId("run").addEventListener("click", run);
sourceChanged();
