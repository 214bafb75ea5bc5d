// Node's side of loop.py. bench.h describes the arguments and the output.
'use strict';

const kind = process.argv[2];
const [width, total] = process.argv.slice(3).map(Number);
const fulfilled = Promise.resolve();
// Fields of an object, because V8 optimises those better than a script's variables.
const pass = { done: 0, batchEnd: 0, finish: null };

function step() {
  if (++pass.done < pass.batchEnd) return;
  pass.batchEnd += width;
  if (pass.done < total) queueBatch();
  else pass.finish();
}

const queueBatch = {
  tick() {
    for (let i = 0; i < width; i++) process.nextTick(step);
  },
  then() {
    for (let i = 0; i < width; i++) fulfilled.then(step);
  },
  linked() {
    for (let i = 0, last = fulfilled; i < width; i++) last = last.then(step);
  },
  async await() {
    for (; pass.done < total; pass.done++) await fulfilled;
    pass.finish();
  },
  immediate() {
    for (let i = 0; i < width; i++) setImmediate(step);
  },
}[kind];

function measure(passesLeft) {
  const cpuBefore = process.cpuUsage();
  const wallBefore = process.hrtime.bigint();
  pass.done = 0;
  pass.batchEnd = width;
  pass.finish = () => {
    const wall = Number(process.hrtime.bigint() - wallBefore);
    const { user, system } = process.cpuUsage(cpuBefore);
    console.log(((user + system) * 1000) / total, wall / total);
    if (passesLeft > 1) setImmediate(measure, passesLeft - 1);
  };
  queueBatch();
}

setImmediate(measure, 2);
