#!/usr/bin/env node
// Translates a scenario (see docs/scenarios.md) for a real event loop, and runs it there.
//
//   node oracle.cjs [--model NAME] FILE          run it on this Node, on Node 10 or in Chromium
//   node oracle.cjs [--model NAME] --emit FILE   print it as a standalone program
//
// This shares no code with phasectl. Every hop between two log lines is the engine's own.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { withEngine } = require('./engines.cjs');

const MAX_NUMBER = 2 ** 31 - 1;
const MAX_DEPTH = 100;
const NAME = /^[A-Za-z_][A-Za-z0-9_]*$/;
const BUILT_IN = new Map([['resolved', 'Promise.resolve()'], ['rejected', 'Promise.reject()']]);
const PROMISE = 'promise|deferred';
const PROMISE_BLOCKS = ['then', 'catch', 'finally', 'async'];
const NODE = ['node', 'node10'];
const MODELS = [...NODE, 'browser'];

// args:   upper case is a literal, lower case the kinds a name may have;
//         a trailing ? makes it optional, a trailing + repeats it
// makes:  the kind that `NAME =` receives
// only:   the models that have it, if not all do
// inside: the verbs whose own block may hold this one
const VERBS = new Map(Object.entries({
  log: { args: ['TEXT?'] },
  busy: { args: ['MS'] },
  setTimeout: { args: ['MS'], block: true, makes: 'timer' },
  setInterval: { args: ['MS', 'TIMES?'], block: true, makes: 'timer' },
  setImmediate: { args: [], block: true, makes: 'immediate', only: NODE },
  clear: { args: ['timer|immediate|frame'] },
  unref: { args: ['timer|immediate'], only: NODE },
  refresh: { args: ['timer'], only: NODE },
  nextTick: { args: [], block: true, only: NODE },
  queueMicrotask: { args: [], block: true, only: ['node', 'browser'] },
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
  readFile: { args: ['TEXT'], block: true, only: NODE },
  queueWork: { args: ['MS'], block: true, only: NODE },
  createServer: { args: ['NEW?'], block: true, makes: 'server', only: NODE },
  connect: { args: ['server'], block: true, makes: 'socket', only: NODE },
  on: { args: ['server|socket', 'EVENT'], block: true, only: NODE },
  write: { args: ['socket', 'TEXT'], only: NODE },
  destroy: { args: ['socket'], only: NODE },
  close: { args: ['server'], only: NODE },
  requestAnimationFrame: { args: [], block: true, makes: 'frame', only: ['browser'] },
  postMessage: { args: [], block: true, only: ['browser'] },
  function: { args: ['FUNCTION', 'TIMES?'], block: true },
  call: { args: ['function'] },
  repeat: { args: ['TIMES'], block: true },
}));
const NEW_KINDS = { NEW: 'socket', FUNCTION: 'function' };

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
  if (type in NEW_KINDS) checkNewName(word, line);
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
    if (/\r[ \t\r]*[^ \t\r]/.test(raw)) throw new ScenarioError(line, 'a lone CR does not end a line');
    const stripped = raw.replace(/(^|[ \t])#.*$/s, '').replace(/[ \t\r]+$/, '');
    const [, indent, text] = /^([ \t]*)(.*)$/s.exec(stripped);
    if (text === '') return;

    if (indent !== open.at(-1).indent && indent.startsWith(open.at(-1).indent)) {
      const owner = all.at(-1);
      if (!owner?.spec.block) throw new ScenarioError(line, 'unexpected indent');
      if (open.length > MAX_DEPTH) throw new ScenarioError(line, 'nested too deeply');
      open.push({ indent, body: owner.body, verb: owner.verb === 'repeat' ? open.at(-1).verb : owner.verb });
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
  const found = statement.args.filter((arg) => arg.type in NEW_KINDS).map((arg) => [arg.value, NEW_KINDS[arg.type]]);
  return statement.name ? [[statement.name, statement.spec.makes], ...found] : found;
}

// Returns a map from each name to its kind.
function checkNames(all) {
  const kinds = new Map();
  for (const [name, kind] of all.flatMap(definitions)) {
    if (!kinds.has(name)) kinds.set(name, kind);
  }
  const functions = new Set();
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
    if (statement.verb === 'function') {
      const name = statement.args[0].value;
      if (functions.has(name)) throw new ScenarioError(statement.line, `function '${name}' is defined twice`);
      functions.add(name);
    }
  }
  return kinds;
}

// ------------------------------------------------- the emitted program's support
// These functions are copied into the output as text, each only when needed.
// There they see `fs`, `net`, `crypto`, `FILE` and `ROUNDS_PER_MS`. Node 10 must be able to read them.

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
    return value || stop(2, `:${line}: '${name}' is not set yet`);
  },
  busy: function busy(ms) {
    const end = performance.now() + ms;
    while (performance.now() < end);
  },
  repeat: function repeat(callback, ms, times) {
    const timer = setInterval(() => {
      callback();
      if (--times === 0) clearInterval(timer);
    }, ms);
    return timer;
  },
  atMost: function atMost(times, callback) {
    return () => {
      if (times-- > 0) callback();
    };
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

// In a page, `page` is what engines.cjs provides. A browser has no exit, so its timer calls
// are wrapped, to count what is outstanding.
const PAGE_SUPPORT = {
  log: function log(text) {
    page.print(text);
  },
  stop: function stop(status, message) {
    page.end(status, `${FILE}${message}\n`);
    throw new Error('stopped');
  },
};
const PAGE_PRELUDE = 'const { setTimeout, setInterval, clearTimeout, clearInterval, requestAnimationFrame, cancelAnimationFrame, post } = page;';
const CLEAR = { timer: 'clearTimeout', immediate: 'clearImmediate', frame: 'cancelAnimationFrame' };

// ---------------------------------------------------------------- emitting

class Emitter {
  constructor(file, kinds) {
    this.file = path.resolve(file);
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
    return statements.filter(({ verb }) => verb !== 'function').map((statement) => {
      const code = this.expression(statement, indent, known);
      if (!statement.name) return `${indent}${code};\n`;
      known.add(statement.name);
      return `${indent}$${statement.name} = ${code};\n`;
    }).join('');
  }

  pathOf(name) {
    return name === '__filename' ? this.file : path.resolve(path.dirname(this.file), name);
  }

  argument(arg, line, known) {
    if (!isNameUse(arg)) return JSON.stringify(arg.value);
    if (BUILT_IN.has(arg.value)) return BUILT_IN.get(arg.value);
    return known.has(arg.value) || arg.type === 'function' ? `$${arg.value}` : this.call('need', `$${arg.value}`, `'${arg.value}'`, line);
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
    if (verb === 'repeat') {
      return `for (let round = 0; round < ${a}; round++) {\n${this.block(statement.body, `${indent}  `, known)}${indent}}`;
    }
    const callback = statement.spec.block && this.callback(statement, indent, known);
    switch (verb) {
      case 'log': return this.call('log', a ?? '""');
      case 'busy': return this.call('busy', a);
      case 'setTimeout': return `setTimeout(${callback}, ${a})`;
      case 'setInterval': return b ? this.call('repeat', callback, a, b) : `setInterval(${callback}, ${a})`;
      case 'setImmediate': case 'queueMicrotask': case 'requestAnimationFrame': return `${verb}(${callback})`;
      case 'postMessage': return `post(${callback})`;
      case 'call': return `${a}()`;
      case 'function': return `$${args[0].value} = ${b ? this.call('atMost', b, callback) : callback}`;
      case 'nextTick': return `process.nextTick(${callback})`;
      case 'clear': return `${CLEAR[this.kinds.get(args[0].value)]}(${a})`;
      case 'unref': case 'refresh': case 'reject': case 'destroy': case 'close': return `${a}.${verb}()`;
      case 'resolve': case 'write': return `${a}.${verb}(${b ?? ''})`;
      case 'promise': return this.call('deferred');
      case 'then': case 'catch': case 'finally': return `${a}.${verb}(${callback})`;
      case 'all': case 'race': return `Promise.${verb}([${values.join(', ')}])`;
      case 'async': return `(async ${callback})()`;
      case 'await': case 'return': return `${verb} ${a}`;
      case 'throw': return 'throw new Error()';
      case 'readFile': return `fs.readFile(${JSON.stringify(this.pathOf(args[0].value))}, ${callback})`;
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

function compile(source, file, model) {
  const { top, all } = parseLines(source);
  const kinds = checkNames(all);
  const lacking = all.find(({ spec }) => spec.only && !spec.only.includes(model));
  if (lacking) throw Object.assign(new ScenarioError(lacking.line, `the ${model} model has no '${lacking.verb}'`), { lacking: true });
  const emitter = new Emitter(file, kinds);
  const functions = all.filter(({ verb }) => verb === 'function').map((each) => `${emitter.expression(each, '', [])};\n`);
  const body = functions.join('') + emitter.block(top, '', []);
  const { support } = emitter;

  const lines = ["'use strict';"];
  if (model === 'browser') lines.push(PAGE_PRELUDE);
  else lines.push("const fs = require('fs');", "const { performance } = require('perf_hooks');");
  if (support.has('flowing')) lines.push("const net = require('net');");
  if (support.has('queueWork')) {
    lines.push("const crypto = require('crypto');");
    lines.push(`const ROUNDS_PER_MS = ${emitter.timedWork ? emitter.call('measureRounds') : 0};`);
  }
  lines.push(`const FILE = ${JSON.stringify(file)};`);
  const texts = model === 'browser' ? { ...SUPPORT, ...PAGE_SUPPORT } : SUPPORT;
  for (const name of support) lines.push(String(texts[name]).replace(/^ {2}/gm, ''));
  // Today's Node would exit with 1 by itself. The others are left to do what they do.
  if (model === 'node') lines.push("process.on('unhandledRejection', () => stop(1, ': unhandled rejection'));");
  if (kinds.size > 0) lines.push(`let ${[...kinds.keys()].map((name) => `$${name}`).join(', ')};`);
  return `${lines.join('\n')}\n${body}`;
}

// Returns { program }, or else the result of a bad file: { stdout, status, stderr, lacking }.
function translate(file, model) {
  try {
    return { program: compile(fs.readFileSync(file, 'utf8'), file, model) };
  } catch (error) {
    if (!(error instanceof ScenarioError) && !error.syscall) throw error;
    const stderr = error.syscall ? `${file}: cannot read (${error.code})\n` : `${file}:${error.line}: ${error.message}\n`;
    return { stdout: '', status: 2, stderr, lacking: error.lacking };
  }
}

async function main() {
  const options = { model: { type: 'string', default: 'node' }, emit: { type: 'boolean' } };
  const { values, positionals } = parseArgs({ allowPositionals: true, options });
  if (positionals.length !== 1 || !MODELS.includes(values.model)) throw new Error(`usage: oracle.cjs [--model ${MODELS.join('|')}] [--emit] FILE`);
  let result = translate(positionals[0], values.model);
  if (result.program && values.emit) result = { stdout: result.program, stderr: '', status: 0 };
  else if (result.program) result = await withEngine(values.model, (run) => run(result.program));
  process.stdout.write(result.stdout);
  process.stderr.write(result.stderr);
  process.exitCode = result.status;
}

if (require.main === module) {
  main().catch((error) => {
    console.error(error.message);
    process.exitCode = 2;
  });
}
module.exports = { translate, MODELS };
