// Turns the events of a run into steps, and tells what each queue holds at any step.
//
// An entry is a callback that waits in a queue. Each stay of an entry in one queue is kept with the
// steps at which it begins and ends, so going to a step costs one pass over the stays, in either
// direction and however far.

const TOP_LEVEL = { id: "top", label: "top level", line: 0, queued_by: 0 };
const BETWEEN_CALLBACKS = ["wait", "moved", "render"];

const RUNNING_ORDER = {
  timers: (entries) => entries.sort((a, b) => a.due_ms - b.due_ms),
  close: (entries) => entries.reverse(),
};

function runningAt(event, before) {
  if (event.kind === "run") return event.entry;
  if (event.phase === "main") return TOP_LEVEL;
  return BETWEEN_CALLBACKS.includes(event.kind) ? undefined : before;
}

export class Replay {
  // A step is an event, with the entry that is `running` and the count of lines `printed` so far.
  // The first step and the last are added here, with the kinds "start" and "end".
  constructor(run) {
    const events = run.events.filter(({ kind }) => kind !== "waiting");
    const start = { kind: "start", iteration: 0, phase: "main", ms: 0 };
    let [running, printed] = [undefined, 0];
    this.run = run;
    this.steps = [start, ...events].map((event) => {
      running = runningAt(event, running);
      printed += event.kind === "log";
      return { ...event, running, printed };
    });
    this.steps.push({ kind: "end", ms: run.ms, printed: run.lines.length });
    this.stays = [];
    const present = new Map();
    this.steps.forEach(({ kind, entry }, index) => {
      if (!entry) return;
      if (present.has(entry.id)) present.get(entry.id).to = index;
      present.delete(entry.id);
      if (kind !== "queued" && kind !== "moved") return;
      this.stays.push({ entry, from: index, to: Infinity });
      present.set(entry.id, this.stays.at(-1));
    });
  }

  // A queue's entries after step `index`, the next to run first. One that this very step cancels is
  // still there, to be seen going. Nothing is known of the end of a run that was too long to record.
  entriesIn(queue, index) {
    const { kind } = this.steps[index];
    if (kind === "end" && this.run.events_dropped) return [];
    const last = kind === "cancelled" ? index : index + 1;
    const entries = this.stays
      .filter(({ entry, from, to }) => entry.queue === queue && from <= index && to >= last)
      .map(({ entry }) => entry);
    return RUNNING_ORDER[queue]?.(entries) ?? entries;
  }

  // The step at which `count` lines have been printed.
  stepPrinting(count) {
    return this.steps.findIndex(({ printed }) => printed >= count);
  }

  // The nearest step in that direction, 1 or -1, at which a callback starts; else the first or last.
  nextCallback(from, direction) {
    let index = from + direction;
    while (this.steps[index] && this.steps[index].kind !== "run") index += direction;
    return Math.min(this.steps.length - 1, Math.max(0, index));
  }
}
