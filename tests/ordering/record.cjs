#!/usr/bin/env node
// Records what a model's real event loop prints for each scenario.
//
//   node record.cjs MODEL RUNS FILE...
//
// Each order that comes up is written to NAME.out beside the scenario, or in a folder named after the
// model unless that is node. There, a scenario with a verb that the model lacks is left out.
'use strict';

const fs = require('node:fs');
const path = require('node:path');
const { withEngine } = require('./engines.cjs');
const { translate, MODELS } = require('./oracle.cjs');

function describe({ stdout, stderr, status }, file) {
  const line = stderr.startsWith(`${file}:`) && /^(\d+): /.exec(stderr.slice(file.length + 1));
  return status === 0 ? stdout : `${stdout}--- exit ${status}${line ? `, line ${line[1]}` : ''} ---\n`;
}

async function record(model, runs, file, run) {
  const translated = translate(file, model);
  if (!translated.program && model !== 'node') return;
  const orders = new Set();
  for (let count = 0; count < runs; count++) {
    orders.add(describe(translated.program ? await run(translated.program) : translated, file));
  }
  const folder = path.join(path.dirname(file), model === 'node' ? '' : model);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, `${path.basename(file, '.scn')}.out`), [...orders].sort().join('--- or ---\n'));
  if (orders.size > 1) console.log(`${file}: ${orders.size} orders`);
}

async function main([model, runs, ...files]) {
  if (!MODELS.includes(model) || !(runs > 0) || files.length === 0) throw new Error('usage: record.cjs MODEL RUNS FILE...');
  await withEngine(model, async (run) => {
    for (const file of files) await record(model, Number(runs), file, run);
  });
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`record.cjs: ${error.message}`);
  process.exitCode = 2;
});
