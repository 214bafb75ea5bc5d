#!/usr/bin/env node
// Writes random scenarios that have exactly one legal output.
//
//   node generate.cjs SEED             print one
//   node generate.cjs SEED COUNT DIR   write seeds SEED..SEED+COUNT-1 into DIR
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
// 4. No timer is armed from a tick or microtask that may run in the timers
//    phase, where Node versions disagree (see docs/ordering.md).
// 5. Every promise that might reject gets a `catch` at once.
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
  constructor(seed) {
    this.seed = seed;
    this.random = new Random(seed);
    this.counter = 0;
    this.budget = 0;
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
    const choices = [this.tick, this.tick, this.deferred, this.chain, this.chain, this.asyncBlock];
    const has = (...kinds) => scope.names.some((entry) => kinds.includes(entry.kind));
    if (scope.rounds > 0) choices.push(this.immediate, this.immediate);
    if (scope.rounds > 0 && scope.mayArm) choices.push(this.timeouts, this.timeouts, this.interval);
    if (scope.rounds > 0 && scope.mayArm && has('leaf')) choices.push(this.refresh, this.refresh);
    if (has('handle', 'leaf')) choices.push(this.clearOrUnref);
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

  tick(scope) {
    const verb = this.random.pick(['nextTick', 'nextTick', 'queueMicrotask', 'then resolved']);
    return [this.callback(scope, verb, verb.split(' ')[0], { mayArm: scope.mayArm && !scope.inTimers })];
  }

  immediate(scope) {
    const { name } = this.declare(scope, 'i', 'handle');
    const changes = { rounds: scope.rounds - 1, inTimers: false, mayArm: true };
    return [this.callback(scope, `${name} = setImmediate`, 'immediate', changes)];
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
      made.push(this.callback(scope, `${name} = setTimeout ${ms}`, 'timeout', changes));
    }
    return [...made, this.outlast(delays.at(-1))];
  }

  // An interval's next period starts before its block does, hence the first busy.
  interval(scope) {
    const ms = this.random.between(1, 2);
    const times = this.random.between(1, scope.rounds);
    const { name } = this.declare(scope, 't', 'handle');
    const changes = { rounds: scope.rounds - times, inTimers: true, mayArm: true };
    const text = `${name} = setInterval ${ms} ${times}`;
    return [this.callback(scope, text, 'interval', changes, { before: [this.outlast(ms)] }), this.outlast(ms)];
  }

  refresh(scope) {
    const { name, ms } = this.random.pick(this.named(scope, 'leaf'));
    return [statement(`refresh ${name}`), this.outlast(ms)];
  }

  outlast(ms) {
    return statement(`busy ${Math.max(ms, 1) + SLACK_MS}`);
  }

  clearOrUnref(scope) {
    const { name } = this.random.pick(this.named(scope, 'handle', 'leaf'));
    return [statement(`${this.random.pick(['clear', 'clear', 'unref'])} ${name}`)];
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
    return risky ? [statement(`catch ${name}`, [this.log('caught')])] : [];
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
      body.push(statement(`await ${name}`), ...this.block('resumed', inner));
    }
    const { after, risky } = this.ending(scope);
    const entry = this.declare(scope, 'p', 'promise', { risky: risky || awaitedRisky });
    return [statement(`${entry.name} = async`, [...body, ...after]), ...this.guard(entry)];
  }

  // ------------------------------------------------------------ stages
  // Each takes `next`, the statements that follow its last burst.

  whenQuiet(statements) {
    if (statements.length === 0) return [];
    for (let round = 0; round <= ROUNDS; round++) statements = [statement('setImmediate', statements)];
    return statements;
  }

  readStage(next) {
    const target = this.random.pick([fileName(this.seed), fileName(this.seed), 'no-such-file', '.']);
    return [statement(`readFile ${target}`, [...this.burst('readFile'), ...this.whenQuiet(next)])];
  }

  workStage(next) {
    return [statement('queueWork 0', [...this.burst('work'), ...this.whenQuiet(next)])];
  }

  sleepStage(next) {
    const body = [...this.burst('wake', true), ...this.whenQuiet(next)];
    return [statement(`setTimeout ${this.random.between(0, 12)}`, body)];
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
          statement('queueMicrotask', [this.log('queueMicrotask')]),
        ]),
      ]),
      statement(`on ${client} close`, [...this.burst('client close'), ...this.whenQuiet(next)]),
    ];
  }

  // Stages hang off top-level promises, which keeps the file shallow.
  scenario() {
    const stages = [this.readStage, this.readStage, this.workStage, this.sleepStage, this.socketStage];
    const gates = Array.from({ length: this.random.between(0, 3) }, (_, index) => `stage${index + 1}`);
    const open = (index) => (index < gates.length ? [statement(`resolve ${gates[index]}`)] : []);
    return [
      ...gates.map((gate) => statement(`${gate} = promise`)),
      ...this.burst('main'),
      ...this.whenQuiet(open(0)),
      ...gates.map((gate, index) => statement(`then ${gate}`, this.random.pick(stages).call(this, open(index + 1)))),
    ];
  }
}

function generate(seed) {
  return `# generate.cjs ${seed}\n${render(new Generator(seed).scenario())}`;
}

function main(argv) {
  const [seed, count] = argv.slice(0, 2).map((text) => (/^\d{1,9}$/.test(text) ? Number(text) : NaN));
  if (argv.length === 1 && seed >= 0) {
    process.stdout.write(generate(seed));
  } else if (argv.length === 3 && seed >= 0 && count >= 0) {
    fs.mkdirSync(argv[2], { recursive: true });
    for (let n = seed; n < seed + count; n++) fs.writeFileSync(path.join(argv[2], fileName(n)), generate(n));
  } else {
    console.error('usage: generate.cjs SEED [COUNT DIR]');
    process.exitCode = 2;
  }
}

if (require.main === module) main(process.argv.slice(2));
module.exports = { generate, fileName };
