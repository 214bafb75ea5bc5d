#!/usr/bin/env node
// Writes random scenarios that have exactly one legal output.
//
//   node generate.cjs [--model NAME] SEED             print one
//   node generate.cjs [--model NAME] SEED COUNT DIR   write seeds SEED..SEED+COUNT-1 into DIR
//
// No order here depends on anything being fast, so a stall of any length at any
// point changes nothing:
//
// 1. A scenario is a chain of stages. A stage starts from one event (a file
//    read, a pool job, a lone timer, a socket event) and grows a "burst": a
//    random tree of timers, immediates, ticks and promises.
// 2. In a burst every timer is followed by a `busy` that outlasts it, so it is
//    due in the very next timers phase and expires before any timer armed later.
//    Timers that share one `busy` are armed shortest first.
// 3. A burst therefore ends within ROUNDS loop iterations. A chain of
//    ROUNDS + 1 immediates waits that out and only then starts the next event,
//    so nothing is ever in flight beside it.
// 4. In today's Node, no timer is armed from a tick or microtask that
//    may run in the timers phase, where versions disagree (see docs/ordering.md).
// 5. Every promise that might reject gets a `catch` at once, unless the model
//    survives an unhandled rejection.
// 6. Node 10 restarts an overdue list with 1 ms, which a `busy` in the first tick
//    after it outlasts. It restarts an unref'd timer by a stale clock, so a timer
//    that can be restarted is never unref'd.
// 7. In a browser, messages take the place of immediates, and animation frames
//    are requested only as the event of a stage. After a frame Chromium has tasks of
//    its own, which count in its rule against starvation, so bursts then have no
//    timers with a delay.
'use strict';

const fs = require('node:fs');
const path = require('node:path');

const ROUNDS = 3;
const MAX_DEPTH = 4;
const SLACK_MS = 2;

const fileName = (seed) => `gen-${seed}.scn`;

// A statement is { text, body }; bodies are arrays of statements.
const statement = (text, body = []) => ({ text, body });

function render(statements, indent = '') {
  return statements.map(({ text, body }) => `${indent}${text}\n${render(body, `${indent}  `)}`).join('');
}

class Random {
  constructor(seed) {
    this.state = seed >>> 0;
  }

  // A counter passed through an integer hash: neighbouring seeds are unrelated.
  below(limit) {
    this.state = (this.state + 0x9e3779b9) >>> 0;
    let bits = Math.imul(this.state ^ (this.state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) % limit;
  }

  between(low, high) {
    return low + this.below(high - low + 1);
  }

  percent(chance) {
    return this.below(100) < chance;
  }

  pick(items) {
    return items[this.below(items.length)];
  }

  shuffle(items) {
    const rest = [...items];
    return items.map(() => rest.splice(this.below(rest.length), 1)[0]);
  }
}

// A scope describes the place a block runs in:
//   depth     nesting below the root of the burst
//   rounds    loop iterations its descendants may still use
//   inTimers  it may run in the timers phase
//   mayArm    it may arm timers
//   names     handles and promises certain to be set when it runs
class Generator {
  constructor(seed, model) {
    this.seed = seed;
    this.model = model;
    this.browser = model === 'browser';
    this.random = new Random(seed);
    this.counter = 0;
    this.budget = 0;
    this.functions = [];
    this.hasRendered = false;
  }

  fresh(prefix) {
    return `${prefix}${++this.counter}`;
  }

  log(what) {
    return statement(`log ${this.fresh(`${what} `)}`);
  }

  // ------------------------------------------------------------ bursts

  burst(what, inTimers = false) {
    this.budget = this.random.between(8, 22);
    return this.block(what, { depth: 0, rounds: ROUNDS, inTimers, mayArm: true, names: [] });
  }

  // Callback bodies are filled in last, so they can name their later siblings.
  block(what, outer) {
    const scope = { ...outer, names: [...outer.names], later: [] };
    const body = [this.log(what)];
    const size = scope.depth === 0 ? this.random.between(4, 7) : this.random.between(0, 3);
    for (let i = 0; i < size && this.budget > 0 && scope.depth < MAX_DEPTH; i++) {
      this.budget--;
      body.push(...this.action(scope));
    }
    for (const fill of this.random.shuffle(scope.later)) fill();
    return body;
  }

  callback(scope, text, what, changes, { before = [], after = [] } = {}) {
    const made = statement(text);
    scope.later.push(() => {
      made.body = [...before, ...this.block(what, { ...scope, depth: scope.depth + 1, ...changes }), ...after];
    });
    return made;
  }

  action(scope) {
    const { random } = this;
    const choices = [this.tick, this.tick, this.deferred, this.chain, this.chain, this.asyncBlock, this.repeat, this.call, this.recursion];
    const has = (...kinds) => scope.names.some((entry) => kinds.includes(entry.kind));
    if (scope.rounds > 0) choices.push(this.immediate, this.immediate);
    if (scope.rounds > 0 && scope.mayArm && !this.hasRendered) choices.push(this.timeouts, this.timeouts, this.interval);
    if (scope.rounds > 0 && scope.mayArm && has('leaf') && !this.browser) choices.push(this.refresh, this.refresh);
    if (has('handle', 'leaf', 'interval')) choices.push(this.clearOrUnref);
    if (has('deferred')) choices.push(this.settle, this.settle, this.settle);
    if (has('deferred', 'promise')) choices.push(this.combine);
    return random.pick(choices).call(this, scope);
  }

  named(scope, ...kinds) {
    return scope.names.filter((entry) => kinds.includes(entry.kind));
  }

  declare(scope, prefix, kind, details = {}) {
    const entry = { name: this.fresh(prefix), kind, ...details };
    scope.names.push(entry);
    return entry;
  }

  tickVerb() {
    const ticks = this.browser ? [] : ['nextTick', 'nextTick'];
    return this.random.pick([...ticks, ...(this.model === 'node10' ? [] : ['queueMicrotask']), 'then resolved']);
  }

  tick(scope) {
    const verb = this.tickVerb();
    const mayArm = scope.mayArm && !(scope.inTimers && this.model === 'node');
    return [this.callback(scope, verb, verb.split(' ')[0], { mayArm })];
  }

  // These blocks run at once, so they are built now, from the names set so far.
  repeat(scope) {
    return [statement(`repeat ${this.random.between(1, 3)}`, this.block('round', { ...scope, depth: scope.depth + 2 }))];
  }

  call(scope) {
    const name = this.fresh('f');
    const calls = Array.from({ length: this.random.between(1, 2) }, () => statement(`call ${name}`));
    const definition = statement(`function ${name}`, this.block('called', { ...scope, depth: scope.depth + 2 }));
    if (this.random.percent(50)) return this.random.shuffle([definition, ...calls]);
    this.functions.push(definition);
    return calls;
  }

  recursion() {
    const name = this.fresh('f');
    const again = statement(`call ${name}`);
    const step = this.random.percent(25) ? again : statement(this.tickVerb(), [again]);
    this.functions.push(statement(`function ${name} ${this.random.between(1, 5)}`, [this.log('chain'), step, this.log('link')]));
    return [again];
  }

  immediate(scope) {
    if (this.browser) {
      const text = this.random.percent(50) ? 'postMessage' : `${this.declare(scope, 't', 'handle').name} = setTimeout 0`;
      return [this.callback(scope, text, 'task', { rounds: scope.rounds - 1, mayArm: true })];
    }
    const { name } = this.declare(scope, 'i', 'handle');
    const changes = { rounds: scope.rounds - 1, inTimers: false, mayArm: true };
    return [this.callback(scope, `${name} = setImmediate`, 'immediate', changes)];
  }

  afterList() {
    return this.model === 'node10' ? [statement('nextTick', [this.outlast(1)])] : [];
  }

  // A leaf timer schedules no timers or immediates, so refreshing it is finite.
  timeouts(scope) {
    const made = [];
    const count = this.random.between(1, 3);
    const delays = Array.from({ length: count }, () => this.random.below(4)).sort((a, b) => a - b);
    for (const ms of delays) {
      const leaf = this.random.percent(35);
      const { name } = this.declare(scope, 't', leaf ? 'leaf' : 'handle', { ms });
      const changes = { rounds: leaf ? 0 : scope.rounds - 1, inTimers: true, mayArm: true };
      made.push(this.callback(scope, `${name} = setTimeout ${ms}`, 'timeout', changes, { before: this.afterList() }));
    }
    return [...made, this.outlast(delays.at(-1))];
  }

  // An interval's next period starts before its block does, hence the first busy.
  interval(scope) {
    const ms = this.random.between(this.browser ? 0 : 1, 2);
    const times = this.random.between(1, scope.rounds);
    const { name } = this.declare(scope, 't', 'interval');
    const changes = { rounds: scope.rounds - times, inTimers: true, mayArm: true };
    const text = `${name} = setInterval ${ms} ${times}`;
    return [this.callback(scope, text, 'interval', changes, { before: [this.outlast(ms), ...this.afterList()] }), this.outlast(ms)];
  }

  refresh(scope) {
    const { name, ms } = this.random.pick(this.named(scope, 'leaf'));
    return [statement(`refresh ${name}`), this.outlast(ms)];
  }

  outlast(ms) {
    return statement(`busy ${Math.max(ms, 1) + SLACK_MS}`);
  }

  clearOrUnref(scope) {
    const { name, kind } = this.random.pick(this.named(scope, 'handle', 'leaf', 'interval'));
    const mayUnref = this.model === 'node' || (this.model === 'node10' && kind === 'handle');
    return [statement(`${mayUnref && this.random.percent(40) ? 'unref' : 'clear'} ${name}`)];
  }

  // ------------------------------------------------------------ promises
  // An entry is `risky` when it might reject. Reactions run at a time this
  // generator does not track, so they schedule no timers or immediates.

  somePromise(scope, { allowRisky = true, except } = {}) {
    const known = this.named(scope, 'promise', 'deferred').filter((entry) => entry !== except);
    const pool = [...known, ...known, { name: 'resolved' }, { name: 'resolved' }, { name: 'rejected', risky: true }];
    return this.random.pick(pool.filter((entry) => allowRisky || !entry.risky));
  }

  guard({ name, risky }) {
    const handled = this.model === 'node' || this.random.percent(75);
    return risky && handled ? [statement(`catch ${name}`, [this.log('caught')])] : [];
  }

  ending(scope) {
    if (this.random.percent(10)) return { after: [statement('throw')], risky: true };
    if (this.random.percent(70)) return { after: [], risky: false };
    const { name, risky } = this.somePromise(scope);
    return { after: [statement(`return ${name}`)], risky };
  }

  deferred(scope) {
    const entry = this.declare(scope, 'd', 'deferred', { risky: this.random.percent(30) });
    const watch = this.callback(scope, `${entry.risky ? 'catch' : 'then'} ${entry.name}`, 'settled', { rounds: 0 });
    return [statement(`${entry.name} = promise`), watch];
  }

  // A call on a deferred that is already settled ignores its argument, so a
  // fresh `rejected` there would go unhandled.
  settle(scope) {
    const target = this.random.pick(this.named(scope, 'deferred'));
    if (target.risky && this.random.percent(50)) return [statement(`reject ${target.name}`)];
    const source = this.somePromise(scope, { allowRisky: target.risky, except: target });
    const adopt = source.name !== 'rejected' && this.random.percent(50);
    return [statement(`resolve ${target.name}${adopt ? ` ${source.name}` : ''}`)];
  }

  chain(scope) {
    const made = [];
    let link = this.somePromise(scope);
    for (let left = this.random.between(1, 4); left > 0; left--) {
      const verb = this.random.pick(['then', 'then', 'then', 'catch', 'finally']);
      const { after, risky } = this.ending(scope);
      const next = this.declare(scope, 'p', 'promise', { risky: risky || (link.risky && verb !== 'catch') });
      made.push(this.callback(scope, `${next.name} = ${verb} ${link.name}`, verb, { rounds: 0 }, { after }));
      link = next;
    }
    return [...made, ...this.guard(link)];
  }

  combine(scope) {
    const inputs = Array.from({ length: this.random.between(1, 3) }, () => this.somePromise(scope));
    const verb = this.random.pick(['all', 'race']);
    const entry = this.declare(scope, 'p', 'promise', { risky: inputs.some((input) => input.risky) });
    return [
      statement(`${entry.name} = ${verb} ${inputs.map((input) => input.name).join(' ')}`),
      this.callback(scope, `${entry.risky ? 'catch' : 'then'} ${entry.name}`, verb, { rounds: 0 }),
    ];
  }

  // The body starts at once, so it is built now, from the names set so far.
  asyncBlock(scope) {
    const inner = { ...scope, depth: scope.depth + 1, rounds: 0 };
    const body = this.block('async', inner);
    let awaitedRisky = false;
    for (let left = this.random.between(1, 3); left > 0; left--) {
      const { name, risky } = this.somePromise(scope, { allowRisky: this.random.percent(30) });
      awaitedRisky ||= risky;
      const step = [statement(`await ${name}`), ...this.block('resumed', inner)];
      body.push(...(this.random.percent(25) ? [statement('repeat 2', step)] : step));
    }
    const { after, risky } = this.ending(scope);
    const entry = this.declare(scope, 'p', 'promise', { risky: risky || awaitedRisky });
    return [statement(`${entry.name} = async`, [...body, ...after]), ...this.guard(entry)];
  }

  // ------------------------------------------------------------ stages
  // Each takes `next`, the statements that follow its last burst.

  whenQuiet(statements) {
    if (statements.length === 0) return [];
    // A message can overtake delayed timers, but another delayed timer cannot.
    for (let round = 0; this.browser && round <= ROUNDS; round++) {
      statements = [statement('setTimeout 1', [statement('postMessage', statements)]), this.outlast(1)];
    }
    for (let round = 0; round <= ROUNDS; round++) statements = [statement(this.browser ? 'postMessage' : 'setImmediate', statements)];
    return statements;
  }

  readStage(next) {
    const target = this.random.pick([fileName(this.seed), '__filename', 'no-such-file', '.']);
    return [statement(`readFile ${target}`, [...this.burst('readFile'), ...this.whenQuiet(next)])];
  }

  workStage(next) {
    return [statement('queueWork 0', [...this.burst('work'), ...this.whenQuiet(next)])];
  }

  sleepStage(next) {
    const body = [...this.afterList(), ...this.burst('wake', true), ...this.whenQuiet(next)];
    return [statement(`setTimeout ${this.random.between(0, 12)}`, body)];
  }

  // The last callback is never cancelled, and it leads on.
  frameStage(next) {
    this.hasRendered = true;
    const names = Array.from({ length: this.random.between(1, 3) }, () => this.fresh('frame'));
    const cancel = () => (names.length > 1 && this.random.percent(30) ? [statement(`clear ${this.random.pick(names.slice(0, -1))}`)] : []);
    return names.map((name) => statement(`${name} = requestAnimationFrame`, [
      ...cancel(),
      ...this.burst('frame'),
      ...(name === names.at(-1) ? [statement('setTimeout 1', [this.log('timeout')]), this.outlast(1), ...this.whenQuiet(next)] : []),
    ]));
  }

  // Timers nest until they are clamped, which shows when a message overtakes them.
  nestingStage(next) {
    const [name, done] = [this.fresh('f'), this.fresh('done')];
    const times = this.random.between(5, 9);
    const probe = () => [statement('postMessage', [this.log('message')]), this.outlast(4)];
    const again = statement(`call ${name}`);
    const body = [this.log('nested'), this.random.percent(40) ? statement(this.tickVerb(), [again]) : again];
    const last = [this.log('probe'), statement(`resolve ${done}`)];
    const start = this.random.percent(30)
      ? [statement(`setInterval 0 ${times}`, [this.log('beat'), this.outlast(4), statement('setTimeout 0', last), ...probe()])]
      : [statement(`function ${name} ${times}`, [statement(`setTimeout ${this.random.pick([0, 0, 1])}`, [...body, ...last]), ...probe()]), again];
    let rest = this.whenQuiet(next);
    for (let round = 0; rest.length > 0 && round < times; round++) rest = [statement('postMessage', rest)];
    return [statement(`${done} = promise`), statement(`then ${done}`, rest), ...start];
  }

  // One connection, one message, then either both ends are destroyed together
  // or the client learns of the end from its peer.
  socketStage(next) {
    const [server, peer, client] = ['server', 'peer', 'client'].map((prefix) => this.fresh(prefix));
    const both = this.random.percent(60);
    const hangUp = [`close ${server}`, `destroy ${peer}`, ...(both ? [`destroy ${client}`] : [])];
    return [
      statement(`${server} = createServer ${peer}`, [
        statement(`on ${peer} close`, both ? this.burst('peer close') : [this.log('peer close')]),
        ...this.burst('connection'),
        ...this.whenQuiet([statement(`write ${peer} x`)]),
      ]),
      statement(`on ${server} close`, [this.log('server close')]),
      statement(`${client} = connect ${server}`),
      statement(`on ${client} data`, [
        ...this.burst('data'),
        ...this.whenQuiet([
          ...this.random.shuffle([...hangUp.map((text) => statement(text)), statement('nextTick', [this.log('nextTick')])]),
          statement('then resolved', [this.log('microtask')]),
        ]),
      ]),
      statement(`on ${client} close`, [...this.burst('client close'), ...this.whenQuiet(next)]),
    ];
  }

  // Stages hang off top-level promises, which keeps the file shallow.
  scenario() {
    const stages = this.browser
      ? [this.frameStage, this.frameStage, this.sleepStage, this.nestingStage]
      : [this.readStage, this.readStage, this.workStage, this.sleepStage, this.socketStage];
    const gates = Array.from({ length: this.random.between(0, 3) }, (_, index) => `stage${index + 1}`);
    const open = (index) => (index < gates.length ? [statement(`resolve ${gates[index]}`)] : []);
    return [
      ...gates.map((gate) => statement(`${gate} = promise`)),
      ...this.burst('main'),
      ...this.whenQuiet(open(0)),
      ...gates.map((gate, index) => statement(`then ${gate}`, this.random.pick(stages).call(this, open(index + 1)))),
      ...this.functions,
    ];
  }
}

function generate(seed, model = 'node') {
  return `# generate.cjs --model ${model} ${seed}\n${render(new Generator(seed, model).scenario())}`;
}

function main(argv) {
  const model = argv[0] === '--model' ? argv.splice(0, 2)[1] : 'node';
  const [seed, count] = argv.slice(0, 2).map((text) => (/^\d{1,9}$/.test(text) ? Number(text) : NaN));
  if (argv.length === 1 && seed >= 0) {
    process.stdout.write(generate(seed, model));
  } else if (argv.length === 3 && seed >= 0 && count >= 0) {
    fs.mkdirSync(argv[2], { recursive: true });
    for (let n = seed; n < seed + count; n++) fs.writeFileSync(path.join(argv[2], fileName(n)), generate(n, model));
  } else {
    console.error('usage: generate.cjs [--model NAME] SEED [COUNT DIR]');
    process.exitCode = 2;
  }
}

if (require.main === module) main(process.argv.slice(2));
module.exports = { generate, fileName };
