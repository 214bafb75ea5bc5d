#!/usr/bin/env node
// Checks a scenario runner against recorded cases, and against a model's real event loop.
//
//   node compare.cjs --runner 'phasectl run' DIR...
//   node compare.cjs --runner 'phasectl run --model M' --model M --generated N [--seed S]
//
// The runner is a shell command; the scenario's path is added as its last
// argument. Scenarios run one at a time. Exit status: 0 when all pass, 1 when
// any fails, 2 for bad usage.
'use strict';

const { spawnSync } = require('node:child_process');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { parseArgs } = require('node:util');
const { withEngine } = require('./engines.cjs');
const { translate, MODELS } = require('./oracle.cjs');
const { generate, fileName } = require('./generate.cjs');

const BROWSER_ATTEMPTS = 10;
const USAGE = "usage: compare.cjs --runner 'COMMAND' [--model NAME] [--generated N] [--seed S] [--timeout SECONDS] [DIR...]";

function usageError(cause) {
  console.error(`compare.cjs: ${cause}\n${USAGE}`);
  process.exit(2);
}

function run(command, args, seconds) {
  return spawnSync(command, args, {
    encoding: 'utf8',
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: seconds * 1000,
    killSignal: 'SIGKILL',
  });
}

// Returns the legal results held in a .out file (see docs/scenarios.md).
function readExpected(file) {
  const text = fs.readFileSync(file, 'utf8').replaceAll('\r\n', '\n');
  return text.split(/^--- or ---\n/m).map((part) => {
    const trailer = /^--- exit (\d+)(?:, line (\d+))? ---\n?$/m.exec(part);
    if (!trailer) return { stdout: part, status: 0 };
    return { stdout: part.slice(0, trailer.index), status: Number(trailer[1]), line: trailer[2] };
  });
}

function firstDifference(expected, actual) {
  const [want, got] = [expected, actual].map((text) => text.match(/[^\n]*\n|[^\n]+/g) ?? []);
  const at = [...want, undefined].findIndex((line, index) => line !== got[index]);
  const show = (line) => (line === undefined ? 'end of output' : JSON.stringify(line));
  return `output line ${at + 1}: expected ${show(want[at])}, got ${show(got[at])}`;
}

// Returns how the result departs from one legal result, or null if it does not.
function mismatch(expected, result, file) {
  if (result.stdout !== expected.stdout) return firstDifference(expected.stdout, result.stdout);
  if (result.status !== expected.status) return `expected exit ${expected.status}, got ${result.status}`;
  const prefix = `${file}:${expected.line}: `;
  if (expected.line && !result.stderr.startsWith(prefix)) return `expected stderr to start with "${prefix}"`;
  return null;
}

const outputOf = (file) => file.replace(/\.scn$/, '.out');
const runRunner = (file, options) => run('sh', ['-c', `exec ${options.runner} "$1"`, 'sh', file], options.timeout);

// Returns the lines of a failure report; none for a pass.
function judge(result, file, alternatives, options) {
  if (result.error?.code === 'ETIMEDOUT') return [`still running after ${options.timeout} s`];
  if (result.error) return [result.error.message];
  const problems = result.signal
    ? [`killed by ${result.signal}`]
    : alternatives.map((expected) => mismatch(expected, result, file));
  if (problems.includes(null)) return [];
  const stderr = result.stderr.split('\n').filter(Boolean).slice(0, 5);
  return [...problems, ...stderr.map((line) => `stderr: ${line}`)];
}

function listCases(directory) {
  if (!fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory()) usageError(`${directory} is not a directory`);
  const names = fs.readdirSync(directory).filter((name) => name.endsWith('.scn')).sort();
  if (names.length === 0) usageError(`${directory} holds no .scn files`);
  return names.map((name) => path.join(directory, name));
}

// Returns null for a case that the model has no recording of.
function checkRecorded(file, options) {
  const folder = path.join(path.dirname(file), options.model === 'node' ? '' : options.model);
  const expected = path.join(folder, `${path.basename(file, '.scn')}.out`);
  if (fs.existsSync(expected)) return judge(runRunner(file, options), file, readExpected(expected), options);
  return options.model === 'node' ? [`${expected} is missing`] : null;
}

// A failing scenario stays on disk, with the real output beside it. Chromium's own tasks can change a
// page's order, so after a mismatch the real loop is asked again. The runner is not.
async function checkGenerated(file, seed, runReal, options, counts) {
  fs.writeFileSync(file, generate(seed, options.model));
  const translated = translate(file, options.model);
  if (!translated.program) return [translated.stderr];
  const result = runRunner(file, options);
  let problems;
  for (let attempt = 0; attempt < (options.model === 'browser' ? BROWSER_ATTEMPTS : 1); attempt++) {
    const real = await runReal(translated.program);
    if (real.status !== 0) return [`the oracle failed: ${real.stderr}`];
    problems = judge(result, file, [{ stdout: real.stdout, status: 0 }], options);
    if (problems.length === 0) {
      if (attempt > 0) counts.varied++;
      for (const each of [file, outputOf(file)]) fs.rmSync(each, { force: true });
      break;
    }
    fs.writeFileSync(outputOf(file), real.stdout);
  }
  return problems;
}

function readOptions() {
  let parsed;
  try {
    const text = { type: 'string' };
    parsed = parseArgs({ allowPositionals: true, options: { runner: text, model: text, generated: text, seed: text, timeout: text } });
  } catch (error) {
    usageError(error.message);
  }
  const number = (name, fallback) => {
    const value = parsed.values[name] ?? fallback;
    return /^\d{1,9}$/.test(value) ? Number(value) : usageError(`--${name} needs a whole number`);
  };
  const options = {
    runner: parsed.values.runner,
    model: parsed.values.model ?? 'node',
    generated: number('generated', '0'),
    seed: number('seed', '1'),
    timeout: number('timeout', '10'),
    files: parsed.positionals.flatMap(listCases),
  };
  if (!options.runner) usageError('--runner is required');
  if (!MODELS.includes(options.model)) usageError(`--model takes one of ${MODELS.join(', ')}`);
  if (options.files.length + options.generated === 0) usageError('nothing to compare');
  return options;
}

async function main() {
  const options = readOptions();
  const counts = { passed: 0, failed: 0, varied: 0 };
  const report = (file, problems) => {
    if (problems === null) return;
    if (problems.length === 0) {
      counts.passed++;
    } else {
      counts.failed++;
      console.log([`FAIL ${file}`, ...problems].join('\n  '));
    }
  };

  for (const file of options.files) report(file, checkRecorded(file, options));
  if (options.generated > 0) {
    const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'ordering-'));
    await withEngine(options.model, async (runReal) => {
      for (let seed = options.seed; seed < options.seed + options.generated; seed++) {
        const file = path.join(directory, fileName(seed));
        report(file, await checkGenerated(file, seed, runReal, options, counts));
      }
    });
    if (fs.readdirSync(directory).length === 0) fs.rmdirSync(directory);
  }
  console.log(`${options.model}: ${counts.passed} passed, ${counts.failed} failed`);
  if (counts.varied > 0) console.log(`For ${counts.varied} that passed, the real loop gave more than one order.`);
  process.exitCode = counts.failed > 0 ? 1 : 0;
}

main().catch((error) => {
  console.error(`compare.cjs: ${error.message}`);
  process.exitCode = 2;
});
