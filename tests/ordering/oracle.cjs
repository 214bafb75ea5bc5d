#!/usr/bin/env node
// Runs a scenario (see docs/scenarios.md) on Node.js itself.
//
//   node oracle.cjs FILE          run it
//   node oracle.cjs --emit FILE   print it as a standalone CommonJS program
//
// The scenario is translated to plain JavaScript and that text is run from the
// top level of this module, so every hop between two log lines is Node's own.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const vm = require('node:vm');

const MAX_NUMBER = 2 ** 31 - 1;
const MAX_DEPTH = 100;
const NAME = /^[A-Za-z_][A-Za-z0-9_]*$/;
const BUILT_IN = new Map([['resolved', 'Promise.resolve()'], ['rejected', 'Promise.reject()']]);
const PROMISE = 'promise|deferred';
const PROMISE_BLOCKS = ['then', 'catch', 'finally', 'async'];

// args:   upper case is a literal, lower case the kinds a name may have;
//         a trailing ? makes it optional, a trailing + repeats it
// makes:  the kind that `NAME =` receives
// inside: the verbs whose own block may hold this one
const VERBS = new Map(Object.entries({
  log: { args: ['TEXT?'] },
  busy: { args: ['MS'] },
  setTimeout: { args: ['MS'], block: true, makes: 'timer' },
  setInterval: { args: ['MS', 'TIMES?'], block: true, makes: 'timer' },
  setImmediate: { args: [], block: true, makes: 'immediate' },
  clear: { args: ['timer|immediate'] },
  unref: { args: ['timer|immediate'] },
  refresh: { args: ['timer'] },
  nextTick: { args: [], block: true },
  queueMicrotask: { args: [], block: true },
  promise: { args: [], makes: 'deferred' },
  resolve: { args: ['deferred', `${PROMISE}?`] },
  reject: { args: ['deferred'] },
  then: { args: [PROMISE], block: true, makes: 'promise' },
  catch: { args: [PROMISE], block: true, makes: 'promise' },
  finally: { args: [PROMISE], block: true, makes: 'promise' },
  all: { args: [`${PROMISE}+`], makes: 'promise' },
  race: { args: [`${PROMISE}+`], makes: 'promise' },
  async: { args: [], block: true, makes: 'promise' },
  await: { args: [PROMISE], inside: ['async'] },
  return: { args: [PROMISE], inside: PROMISE_BLOCKS },
  throw: { args: [], inside: PROMISE_BLOCKS },
  readFile: { args: ['TEXT'], block: true },
  queueWork: { args: ['MS'], block: true },
  createServer: { args: ['NEW?'], block: true, makes: 'server' },
  connect: { args: ['server'], block: true, makes: 'socket' },
  on: { args: ['server|socket', 'EVENT'], block: true },
  write: { args: ['socket', 'TEXT'] },
  destroy: { args: ['socket'] },
  close: { args: ['server'] },
}));

class ScenarioError extends Error {
  constructor(line, cause) {
    super(cause);
    this.line = line;
  }
}

// ---------------------------------------------------------------- parsing

function splitWord(text) {
  const [, word, rest] = /^([^ \t]*)[ \t]*(.*)$/s.exec(text);
  return [word, rest];
}

function checkNewName(name, line) {
  if (!NAME.test(name) || BUILT_IN.has(name) || name === 'log') {
    throw new ScenarioError(line, `bad name '${name}'`);
  }
}

function parseArgument(type, word, line) {
  if (type === 'MS' || type === 'TIMES') {
    const least = type === 'MS' ? 0 : 1;
    const value = /^[0-9]+$/.test(word) ? Number(word) : -1;
    if (value < least || value > MAX_NUMBER) throw new ScenarioError(line, `bad number '${word}'`);
    return value;
  }
  if (type === 'NEW') checkNewName(word, line);
  if (type === 'EVENT' && word !== 'data' && word !== 'close') {
    throw new ScenarioError(line, `unknown event '${word}'`);
  }
  return word;
}

function parseStatement(text, line) {
  const assignment = /^([^ \t=]+)[ \t]*=[ \t]*(.*)$/s.exec(text);
  // `log ===` prints a rule; it does not assign to a name called log.
  const name = assignment && assignment[1] !== 'log' ? assignment[1] : undefined;
  let [verb, rest] = splitWord(name ? assignment[2] : text);
  const spec = VERBS.get(verb);
  if (!spec) throw new ScenarioError(line, `unknown verb '${verb}'`);
  if (name) {
    checkNewName(name, line);
    if (!spec.makes) throw new ScenarioError(line, `'${verb}' has no result to name`);
  }

  const args = [];
  for (const pattern of spec.args) {
    const type = pattern.replace(/[?+]$/, '');
    if (rest === '') {
      if (pattern.endsWith('?')) break;
      throw new ScenarioError(line, `missing argument to '${verb}'`);
    }
    do {
      let word;
      [word, rest] = type === 'TEXT' ? [rest, ''] : splitWord(rest);
      args.push({ type, value: parseArgument(type, word, line) });
    } while (pattern.endsWith('+') && rest !== '');
  }
  if (rest !== '') throw new ScenarioError(line, `too many arguments to '${verb}'`);
  return { line, name, verb, spec, args, body: [] };
}

// Returns the top-level statements and, in file order, all of them.
function parseLines(source) {
  const top = [];
  const all = [];
  const open = [{ indent: '', body: top }];
  source.replace(/^\uFEFF/, '').split('\n').forEach((raw, index) => {
    const line = index + 1;
    if (raw.includes('\0')) throw new ScenarioError(line, 'NUL byte');
    const stripped = raw.replace(/(^|[ \t])#.*$/s, '').replace(/[ \t\r]+$/, '');
    const [, indent, text] = /^([ \t]*)(.*)$/s.exec(stripped);
    if (text === '') return;

    if (indent !== open.at(-1).indent && indent.startsWith(open.at(-1).indent)) {
      const owner = all.at(-1);
      if (!owner?.spec.block) throw new ScenarioError(line, 'unexpected indent');
      if (open.length > MAX_DEPTH) throw new ScenarioError(line, 'nested too deeply');
      open.push({ indent, body: owner.body, verb: owner.verb });
    }
    while (open.length > 0 && open.at(-1).indent !== indent) open.pop();
    if (open.length === 0) throw new ScenarioError(line, 'inconsistent indent');

    const statement = parseStatement(text, line);
    if (statement.spec.inside && !statement.spec.inside.includes(open.at(-1).verb)) {
      throw new ScenarioError(line, `'${statement.verb}' is not allowed here`);
    }
    open.at(-1).body.push(statement);
    all.push(statement);
  });
  return { top, all };
}

const isNameUse = (arg) => /^[a-z]/.test(arg.type);

function definitions(statement) {
  const found = statement.args.filter((arg) => arg.type === 'NEW').map((arg) => [arg.value, 'socket']);
  return statement.name ? [[statement.name, statement.spec.makes], ...found] : found;
}

// Returns a map from each name to its kind.
function checkNames(all) {
  const kinds = new Map();
  for (const [name, kind] of all.flatMap(definitions)) {
    if (!kinds.has(name)) kinds.set(name, kind);
  }
  for (const statement of all) {
    const expect = (name, allowed) => {
      const kind = BUILT_IN.has(name) ? 'promise' : kinds.get(name);
      if (!kind) throw new ScenarioError(statement.line, `unknown name '${name}'`);
      if (!allowed.split('|').includes(kind)) {
        throw new ScenarioError(statement.line, `'${name}' is of kind ${kind}, not ${allowed.replace('|', ' or ')}`);
      }
    };
    for (const [name, kind] of definitions(statement)) expect(name, kind);
    for (const arg of statement.args.filter(isNameUse)) expect(arg.value, arg.type);
    if (statement.verb === 'on' && statement.args[1].value === 'data') expect(statement.args[0].value, 'socket');
  }
  return kinds;
}

// ------------------------------------------------- the emitted program's support
// These functions are copied into the output as text, each only when needed.
// There they see `fs`, `net`, `crypto`, `FILE` and `ROUNDS_PER_MS`.

const SUPPORT = {
  // console.log would queue ticks of its own.
  log: function log(text) {
    const bytes = Buffer.from(`${text}\n`);
    for (let done = 0; done < bytes.length;) done += fs.writeSync(1, bytes, done);
  },
  stop: function stop(status, message) {
    fs.writeSync(2, `${FILE}${message}\n`);
    process.exit(status);
  },
  need: function need(value, name, line) {
    return value ?? stop(2, `:${line}: '${name}' is not set yet`);
  },
  busy: function busy(ms) {
    const end = process.hrtime.bigint() + BigInt(ms) * 1000000n;
    while (process.hrtime.bigint() < end);
  },
  repeat: function repeat(callback, ms, times) {
    const timer = setInterval(() => {
      callback();
      if (--times === 0) clearInterval(timer);
    }, ms);
    return timer;
  },
  deferred: function deferred() {
    let settlers;
    const promise = new Promise((resolve, reject) => { settlers = { resolve, reject }; });
    return Object.assign(promise, settlers);
  },
  // Node has no "sleep on the pool" call, so the job is a key derivation sized
  // from the fastest of a few samples, which errs on the long side.
  measureRounds: function measureRounds() {
    let best = Infinity;
    for (let sample = 0; sample < 10; sample++) {
      const start = performance.now();
      crypto.pbkdf2Sync('', '', 2000, 32, 'sha256');
      best = Math.min(best, performance.now() - start);
    }
    return 1.1 * 2000 / best;
  },
  queueWork: function queueWork(ms, callback) {
    const rounds = Math.min(1 + Math.ceil(ms * ROUNDS_PER_MS), 2 ** 31 - 1);
    crypto.pbkdf2('', '', rounds, 32, 'sha256', callback);
  },
  flowing: function flowing(socket) {
    return socket.on('error', () => {}).setNoDelay().resume();
  },
  // listen(0, host) binds one tick late because it looks the host up first.
  // _listen2 is the step after the lookup, so the port is known on return.
  createServer: function createServer(callback) {
    const server = net.createServer((socket) => callback(flowing(socket)));
    server._listen2('127.0.0.1', 0, 4);
    return server;
  },
  connect: function connect(server, line, callback) {
    if (!server.listening) stop(2, `:${line}: the server is closed`);
    return flowing(net.connect(server.address().port, '127.0.0.1', callback));
  },
};

// ---------------------------------------------------------------- emitting

class Emitter {
  constructor(file, kinds) {
    this.directory = path.dirname(file);
    this.kinds = kinds;
    this.support = new Set(['stop']);
    this.timedWork = false;
  }

  call(name, ...args) {
    this.support.add(name);
    if (name === 'createServer' || name === 'connect') this.support.add('flowing');
    return `${name}(${args.join(', ')})`;
  }

  // `known` holds the names certain to be set here; others are checked when used.
  block(statements, indent, known) {
    known = new Set(known);
    return statements.map((statement) => {
      const code = this.expression(statement, indent, known);
      if (!statement.name) return `${indent}${code};\n`;
      known.add(statement.name);
      return `${indent}$${statement.name} = ${code};\n`;
    }).join('');
  }

  argument(arg, line, known) {
    if (!isNameUse(arg)) return JSON.stringify(arg.value);
    if (BUILT_IN.has(arg.value)) return BUILT_IN.get(arg.value);
    return known.has(arg.value) ? `$${arg.value}` : this.call('need', `$${arg.value}`, `'${arg.value}'`, line);
  }

  callback({ verb, name, args, body }, indent, known) {
    known = new Set(known);
    if (name && verb !== 'async') known.add(name);
    let head = '() => {\n';
    if (verb === 'createServer' && args.length > 0) {
      known.add(args[0].value);
      head = `(socket) => {\n${indent}  $${args[0].value} = socket;\n`;
    } else if (body.length === 0) {
      return '() => {}';
    }
    return `${head}${this.block(body, `${indent}  `, known)}${indent}}`;
  }

  expression(statement, indent, known) {
    const { verb, line, args } = statement;
    const values = args.map((arg) => this.argument(arg, line, known));
    const [a, b] = values;
    const callback = statement.spec.block && this.callback(statement, indent, known);
    switch (verb) {
      case 'log': return this.call('log', a ?? '""');
      case 'busy': return this.call('busy', a);
      case 'setTimeout': return `setTimeout(${callback}, ${a})`;
      case 'setInterval': return b ? this.call('repeat', callback, a, b) : `setInterval(${callback}, ${a})`;
      case 'setImmediate': case 'queueMicrotask': return `${verb}(${callback})`;
      case 'nextTick': return `process.nextTick(${callback})`;
      case 'clear': return `${this.kinds.get(args[0].value) === 'timer' ? 'clearTimeout' : 'clearImmediate'}(${a})`;
      case 'unref': case 'refresh': case 'reject': case 'destroy': case 'close': return `${a}.${verb}()`;
      case 'resolve': case 'write': return `${a}.${verb}(${b ?? ''})`;
      case 'promise': return this.call('deferred');
      case 'then': case 'catch': case 'finally': return `${a}.${verb}(${callback})`;
      case 'all': case 'race': return `Promise.${verb}([${values.join(', ')}])`;
      case 'async': return `(async ${callback})()`;
      case 'await': case 'return': return `${verb} ${a}`;
      case 'throw': return 'throw new Error()';
      case 'readFile': return `fs.readFile(${JSON.stringify(path.resolve(this.directory, args[0].value))}, ${callback})`;
      case 'queueWork':
        this.timedWork ||= args[0].value > 0;
        return this.call('queueWork', a, callback);
      case 'createServer': return this.call('createServer', callback);
      case 'connect': return this.call('connect', a, line, callback);
      case 'on': return `${a}.on(${b}, ${callback})`;
      default: throw new Error(`no translation for '${verb}'`);
    }
  }
}

function compile(source, file) {
  const { top, all } = parseLines(source);
  const kinds = checkNames(all);
  const emitter = new Emitter(file, kinds);
  const body = emitter.block(top, '', []);
  const { support } = emitter;

  const lines = ["'use strict';", "const fs = require('node:fs');"];
  if (support.has('flowing')) lines.push("const net = require('node:net');");
  if (support.has('queueWork')) {
    lines.push("const crypto = require('node:crypto');");
    lines.push(`const ROUNDS_PER_MS = ${emitter.timedWork ? emitter.call('measureRounds') : 0};`);
  }
  lines.push(`const FILE = ${JSON.stringify(file)};`);
  for (const name of support) lines.push(String(SUPPORT[name]).replace(/^ {2}/gm, ''));
  lines.push("process.on('unhandledRejection', () => stop(1, ': unhandled rejection'));", '');
  if (kinds.size > 0) lines.push(`let ${[...kinds.keys()].map((name) => `$${name}`).join(', ')};`);
  return `${lines.join('\n')}\n${body}`;
}

function fail(message) {
  fs.writeSync(2, `${message}\n`);
  process.exit(2);
}

function main(argv) {
  const emit = argv[0] === '--emit';
  const [file, ...extra] = emit ? argv.slice(1) : argv;
  if (!file || file.startsWith('--') || extra.length > 0) fail('usage: oracle.cjs [--emit] FILE');

  let program;
  try {
    program = compile(fs.readFileSync(file, 'utf8'), file);
  } catch (error) {
    if (error instanceof ScenarioError) fail(`${file}:${error.line}: ${error.message}`);
    if (error.syscall) fail(`${file}: cannot read (${error.code})`);
    throw error;
  }
  if (emit) process.stdout.write(program);
  else vm.compileFunction(program, ['require'])(require);
}

main(process.argv.slice(2));
