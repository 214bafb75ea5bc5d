// The real event loops: this Node, Node 10 ($NODE10) and headless Chromium ($CHROMIUM).
'use strict';

const { spawn, spawnSync } = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const os = require('node:os');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

const PATIENCE_MS = 60000;
const SETTLING_MS = 1500; // a new page has tasks of its own
const CHROMIUM_FLAGS = [
  '--headless',
  '--disable-gpu',
  '--disable-quic',
  '--no-first-run',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-dev-shm-usage',
  '--host-resolver-rules=MAP * ~NOTFOUND',
  '--remote-debugging-pipe',
  ...(process.getuid?.() === 0 ? ['--no-sandbox'] : []),
];

function nodeRunner(binary, directory) {
  const file = path.join(directory, 'scenario.cjs');
  return (program) => {
    fs.writeFileSync(file, program);
    const result = spawnSync(binary, [file], { encoding: 'utf8', timeout: PATIENCE_MS, killSignal: 'SIGKILL' });
    if (result.error) throw result.error;
    return { stdout: result.stdout, stderr: result.stderr, status: result.status };
  };
}

function findNode10() {
  const binary = process.env.NODE10 || 'node10';
  if (!spawnSync(binary, ['--version'], { encoding: 'utf8' }).stdout?.startsWith('v10.')) {
    throw new Error(`'${binary}' is not Node 10. Install conda-forge's nodejs=10, and set NODE10 to its bin/node.`);
  }
  return binary;
}

// This runs in the page. The program starts from a posted message, so no timer is around it. It has
// ended when nothing that it asked for is outstanding. Any task of ours would count in Chromium's
// choice of the next, so the one that looks for the end is posted only when there is no other.
function runInPage(program) {
  return new Promise((resolve) => {
    let stdout = '';
    const timers = new Set();
    const frames = new Set();
    const handlers = [];
    const idle = () => timers.size + frames.size + handlers.length === 0;
    const lookForEnd = () => {
      if (!idle()) return;
      page.post(Object.assign(() => idle() && page.end(0, ''), { ours: true }));
    };
    const once = (set, start) => (callback, ms) => {
      const id = start(() => {
        set.delete(id);
        callback();
        lookForEnd();
      }, ms);
      set.add(id);
      return id;
    };
    const cancel = (set, stop) => (id) => {
      set.delete(id);
      stop(id);
      lookForEnd();
    };
    const page = {
      print: (text) => { stdout += `${text}\n`; },
      end: (status, stderr) => {
        timers.forEach((id) => clearTimeout(id));
        resolve({ stdout, stderr, status });
      },
      setTimeout: once(timers, setTimeout),
      setInterval: (callback, ms) => {
        const id = setInterval(callback, ms);
        timers.add(id);
        return id;
      },
      clearTimeout: cancel(timers, clearTimeout),
      clearInterval: cancel(timers, clearInterval),
      requestAnimationFrame: once(frames, requestAnimationFrame),
      cancelAnimationFrame: cancel(frames, cancelAnimationFrame),
      post: (handler) => {
        handlers.push(handler);
        postMessage(null, '*');
      },
    };
    const main = new Function('page', program);
    window.onmessage = () => {
      const handler = handlers.shift();
      handler();
      if (!handler.ours) lookForEnd();
    };
    page.post(() => main(page));
  });
}

// Speaks the DevTools protocol over descriptors 3 and 4.
async function withChromium(directory, use) {
  const flags = [...CHROMIUM_FLAGS, `--user-data-dir=${directory}`];
  const child = spawn(process.env.CHROMIUM || 'chromium', flags, { stdio: ['ignore', 'ignore', 'ignore', 'pipe', 'pipe'] });
  await once(child, 'spawn');
  const exited = once(child, 'exit');
  let sent = 0;
  let input = '';
  let onReply;
  child.stdio[4].setEncoding('utf8').on('data', (chunk) => {
    const messages = (input + chunk).split('\0');
    input = messages.pop();
    for (const message of messages.map((text) => JSON.parse(text))) if (message.id === sent) onReply(message);
  });
  const send = (method, params, sessionId) => new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`Chromium did not answer ${method}`)), PATIENCE_MS);
    onReply = ({ result, error }) => {
      clearTimeout(timer);
      if (error || result.exceptionDetails) reject(new Error(JSON.stringify(error ?? result.exceptionDetails)));
      else resolve(result);
    };
    child.stdio[3].write(`${JSON.stringify({ id: ++sent, method, params, sessionId })}\0`);
  });
  try {
    const { targetId } = await send('Target.createTarget', { url: 'about:blank' });
    const { sessionId } = await send('Target.attachToTarget', { targetId, flatten: true });
    await sleep(SETTLING_MS);
    return await use(async (program) => {
      const expression = `(${runInPage})(${JSON.stringify(program)})`;
      const reply = await send('Runtime.evaluate', { expression, awaitPromise: true, returnByValue: true }, sessionId);
      return reply.result.value;
    });
  } finally {
    child.kill();
    await exited;
  }
}

// Calls use(run), where `await run(program)` gives { stdout, stderr, status }.
async function withEngine(model, use) {
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'engine-'));
  try {
    if (model === 'browser') return await withChromium(directory, use);
    return await use(nodeRunner(model === 'node' ? process.execPath : findNode10(), directory));
  } finally {
    fs.rmSync(directory, { recursive: true, force: true, maxRetries: 10 });
  }
}

module.exports = { withEngine };
