// The queues of all models: what each is called, what it holds, and the phase that runs it.

export const QUEUES = {
  ticks: { name: "nextTick", holds: "runs first", phase: "next_tick" },
  microtasks: { name: "microtasks", holds: "promises", phase: "microtask" },
  timers: { name: "timers", holds: "soonest first", phase: "timers" },
  poll: { name: "poll", holds: "finished I/O", phase: "poll" },
  immediates: { name: "check", holds: "setImmediate", phase: "check" },
  close: { name: "close", holds: "close events", phase: "close" },
  pool: { name: "thread pool", holds: "files and work", phase: "pool" },
  tasks: { name: "tasks", holds: "one at a time", phase: "task" },
  frames: { name: "rendering", holds: "animation frames", phase: "render" },
};

// For each model: the queues that drain between callbacks and when, those that the loop takes in
// turn, and those that wait outside it.
const NODE = {
  drained: ["ticks", "microtasks"],
  when: "Emptied after every callback",
  inTurn: ["timers", "poll", "immediates", "close"],
  outside: ["pool"],
};

export const LAYOUTS = {
  node: NODE,
  node10: { ...NODE, when: "Emptied only after a whole batch of timers or immediates" },
  browser: {
    drained: ["microtasks"],
    when: "Emptied after every callback",
    inTurn: ["tasks", "frames"],
    outside: ["timers"],
  },
};
