// Holds the visualiser's state: loads a scenario, has the daemon run it, and shows the runs.
import { Refusal, ask } from "../api.js";
import { byId, onChange, setText } from "../dom.js";
import { counted, printable } from "../format.js";
import { aboutFailure, setBanner, startFrame } from "../frame.js";
import { choicesInAddress, putInAddress } from "./address.js";
import { showBoard } from "./board.js";
import { drafts, newDraftName, saveDraft } from "./drafts.js";
import { listenToEditor, markLines, setSourceText, showJavaScript, sourceText } from "./editor.js";
import { aboutEnd, aboutProblem } from "./narration.js";
import { markPrinted, showOutputs } from "./outputs.js";
import { currentStep, listenToPlayer, setReplay } from "./player.js";
import { Replay } from "./replay.js";
import { startRun } from "./runner.js";
import { showMatchingVerbs, showToolbar } from "./toolbar.js";

const RETRY_MS = 1500;
const TYPING_PAUSE_MS = 500;
const NOT_ALLOWED = [
  "off",
  "This daemon does not run scenarios.",
  "One can hold up a worker on purpose, so start phased with --allow-scenarios to run them here. " +
    "Or save the text and use phasectl run --explain FILE, which needs no daemon.",
];
const isPhone = matchMedia("(max-width: 700px)");

const state = {
  catalogue: undefined, // the models, verbs and examples, and whether runs are allowed
  workers: [],
  worker: 0,
  model: "node",
  program: undefined, // the name of the example or draft in the editor
  hasRun: false, // the user has pressed Run on the text that is in the editor
  runs: new Map(), // by model, for the text that is in the editor
  running: undefined, // the run that the daemon is busy with
  sharedStep: undefined, // where a link wants the first run to be shown
};

function tell(text, isProblem = false) {
  setText(byId("outcome"), text);
  byId("outcome").classList.toggle("problem", isProblem);
  showMatchingVerbs();
}

function showStep(replay, index) {
  const step = replay?.steps[index];
  showBoard(state.model, replay, index);
  markPrinted(step?.printed ?? 0);
  markLines({
    faulty: step?.kind === "end" && replay.run.end_line,
    runs: step?.line,
    queuedIt: step?.running?.queued_by,
  });
}

function outputColumns() {
  return state.catalogue.models.flatMap(({ name: model, title }) => {
    const run = state.runs.get(model);
    const others = (model === state.model && run?.race?.outcomes) || [];
    const column = (one, index) => ({
      model,
      run: one,
      title: others.length ? `${title}: order ${index + 1}` : title,
    });
    return run ? [run, ...others].map(column) : [];
  });
}

// `stepIn(replay)` picks the step to start at. A run that went wrong starts at its end.
function showRun(run, stepIn = ({ steps }) => (run.status === "ok" ? 0 : steps.length)) {
  const replay = run && new Replay(run);
  byId("race").hidden = !state.runs.get(state.model)?.race;
  showToolbar(state);
  showOutputs(outputColumns(), run, chooseOutput);
  setReplay(replay, replay && stepIn(replay));
  if (!run) return tell("");
  if (run.status !== "ok" || run.events_dropped) return tell(aboutEnd(run), run.status !== "ok");
  const steps = counted(replay.steps.length, "step");
  const race = byId("race").hidden ? "" : " The order is a race: the output shows each outcome.";
  tell(`Recorded ${steps}. Press Step or Play.${race}`);
}

function chooseOutput({ model, run }, lineCount) {
  state.model = model;
  putInAddress(state, sourceText());
  showJavaScript(state.runs.get(model).javascript);
  showRun(run, (replay) => replay.stepPrinting(lineCount));
}

function showRefusal(error) {
  if (!(error instanceof Refusal)) tell("phased did not answer.", true);
  else if (error.body?.status !== "bad_scenario")
    tell(`Refused: ${printable(error.message)}`, true);
  else {
    tell(aboutProblem(error.body), true);
    showMatchingVerbs(error.body.matching_verbs);
    markLines({ faulty: error.body.end_line });
    return showJavaScript();
  }
  connect();
}

// Returns a test of whether the text and the model are still what they are now.
function watchSource() {
  const [text, model] = [sourceText(), state.model];
  return () => text === sourceText() && model === state.model;
}

// Also finds mistakes, before anything is run.
async function translate() {
  const isCurrent = watchSource();
  try {
    const answer = await ask("scenario/js", { query: { model: state.model }, body: sourceText() });
    if (isCurrent()) showJavaScript(answer.javascript);
  } catch (failure) {
    if (isCurrent()) showRefusal(failure);
  }
}

function showNewRun(run) {
  const { sharedStep } = state;
  state.sharedStep = undefined;
  state.runs.set(state.model, run);
  showJavaScript(run.javascript);
  showRun(run, sharedStep && (() => sharedStep));
  // On a phone, the code and the queues only fit once the toolbar is out of the way.
  byId("report").scrollIntoView({ block: isPhone.matches ? "start" : "nearest" });
}

const stop = () => state.running?.stop();

async function run() {
  const { catalogue, model, worker } = state;
  if (!catalogue?.allowed) return;
  stop();
  const isCurrent = watchSource();
  const running = startRun(sourceText(), { model, worker, limitMs: catalogue.time_limit_ms });
  Object.assign(state, { running, hasRun: true });
  state.runs.delete(model);
  showRun();
  tell("Running…");
  const outcome = await running.outcome;
  if (running !== state.running) return;
  state.running = undefined;
  showToolbar(state);
  if (!isCurrent()) return;
  if (outcome.failure) showRefusal(outcome.failure);
  else showNewRun(outcome.run);
}

let typingTimer;

function finishTyping() {
  clearTimeout(typingTimer);
  typingTimer = undefined;
  putInAddress(state, sourceText());
  translate();
}

// Runs and line numbers mean nothing once the text has changed.
function textChanged(pauseMs) {
  state.hasRun = false;
  state.runs.clear();
  state.sharedStep = undefined;
  showRun();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(finishTyping, pauseMs);
}

const findProgram = (wanted) =>
  [...drafts(), ...state.catalogue.examples].find(({ name }) => name === wanted);

function load({ name, text, model }) {
  state.program = name;
  if (state.catalogue.models.some((one) => one.name === model)) state.model = model;
  setSourceText(text);
  textChanged(0);
}

function edit() {
  const isNew = !drafts().some(({ name }) => name === state.program);
  if (isNew) state.program = newDraftName();
  const isSaved = saveDraft(state.program, sourceText());
  if (isNew) putInAddress(state, sourceText());
  textChanged(TYPING_PAUSE_MS);
  if (!isSaved) tell("The browser has no room to keep this draft.", true);
}

// A text that the user has run is run again, to compare the models.
function chooseModel(model) {
  state.model = model;
  putInAddress(state, sourceText());
  const known = state.runs.get(model);
  if (!known && state.hasRun) return run();
  showJavaScript(known?.javascript);
  showRun(known);
  if (!known) translate();
}

function moveInTour(direction) {
  const { examples } = state.catalogue;
  const index = examples.findIndex(({ name }) => name === state.program);
  load(examples.at(index < 0 ? 0 : (index + direction) % examples.length));
}

function followAddress() {
  const { program, source, model, worker, step } = choicesInAddress();
  const linked = source !== undefined && { name: "link", text: source };
  const chosen = findProgram(program) || linked || drafts()[0] || state.catalogue.examples[0];
  state.worker = state.workers.includes(worker) ? worker : 0;
  load({ ...chosen, model: model ?? chosen.model });
  state.sharedStep = step;
  if (chosen === linked) tell("This scenario came in a link. Read it before you press Run.");
}

async function share() {
  if (typingTimer) finishTyping(); // later, it would take the step out of the address
  putInAddress(state, sourceText(), currentStep());
  try {
    await navigator.clipboard.writeText(location.href);
    tell("The link is copied. Whoever opens it sees this scenario, and decides whether to run it.");
  } catch {
    tell("The link is in the address bar: copy it from there.");
  }
}

let retryTimer;

// Keeps asking until scenarios can be run, so that a restart with the flag is noticed.
async function connect() {
  let banner;
  try {
    const [catalogue, { workers }] = await Promise.all([ask("scenario/examples"), ask("stats")]);
    Object.assign(state, { catalogue, workers: workers.map(({ id }) => id) });
    if (!state.workers.includes(state.worker)) state.worker = 0;
    byId("panels").hidden = false;
    if (!state.program) followAddress();
    showToolbar(state);
    banner = catalogue.allowed ? ["well", "", ""] : NOT_ALLOWED;
  } catch (failure) {
    banner =
      failure.status === 404
        ? ["off", "This program has no scenarios.", "The visualiser needs the phased daemon."]
        : aboutFailure(failure, "Still trying.");
  }
  setBanner(banner);
  clearTimeout(retryTimer);
  if (banner[0] !== "well") retryTimer = setTimeout(connect, RETRY_MS);
}

onChange("example", (name) => load(findProgram(name) ?? { name, text: sourceText() }));
onChange("models", chooseModel);
onChange("worker", (id) => {
  state.worker = Number(id);
  putInAddress(state, sourceText());
  showToolbar(state);
});
byId("tour-back").addEventListener("click", () => moveInTour(-1));
byId("tour-next").addEventListener("click", () => moveInTour(1));
byId("run").addEventListener("click", run);
byId("stop").addEventListener("click", stop);
byId("share").addEventListener("click", share);
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
  if (event.key === "Escape") stop();
});
window.addEventListener("hashchange", () => state.catalogue && followAddress());
listenToEditor(edit);
listenToPlayer(showStep);
startFrame(connect);
connect();
