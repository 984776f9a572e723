// Runs interpreted, optimised, regular-expression and WebAssembly code, on two threads.
'use strict';
const crypto = require('crypto');
const fs = require('fs');
const util = require('util');
const zlib = require('zlib');
const { Worker, isMainThread, parentPort } = require('worker_threads');

const fibonacci = (n) => (n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2));

function words(count) {
  const counts = new Map();
  for (let i = 0; i < count; i++) {
    const word = `k${(i * 31) % 50000}`.replace(/[0-4]+/g, (digits) => '_'.repeat(digits.length));
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return JSON.stringify([...counts].sort(([a], [b]) => (a < b ? -1 : 1)));
}

function exceptions() {
  let caught = 0;
  for (let i = 0; i < 10000; i++) {
    try {
      JSON.parse(i % 2 ? '{"a": [1, 2]}' : '{"a"');
    } catch {
      caught++;
    }
  }
  return caught;
}

// A load beyond the memory is a SIGSEGV that V8 handles.
function loads() {
  const section = (id, ...bytes) => [id, bytes.length, ...bytes];
  const module = new WebAssembly.Module(Uint8Array.of(
    0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
    ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7f), // the type (i32) -> i32
    ...section(3, 1, 0), // one function of it
    ...section(5, 1, 0, 1), // one page of memory
    ...section(7, 1, 1, 0x66, 0, 0), // exported as f
    ...section(10, 1, 7, 0, 0x20, 0, 0x28, 2, 0, 0x0b), // local.get 0, i32.load
  ));
  const { f } = new WebAssembly.Instance(module).exports;
  let traps = 0;
  for (let i = 0; i < 3000000; i++) {
    try {
      f(i % 10000 ? i % 1000 : 1 << 20);
    } catch {
      traps++;
    }
  }
  return traps;
}

async function main() {
  const fromWorker = new Promise((resolve) => new Worker(__filename).once('message', resolve));
  console.log(fibonacci(35), exceptions(), loads());
  const text = words(200000) + (await fromWorker);
  await fs.promises.writeFile('words.gz', await util.promisify(zlib.gzip)(text.repeat(10)));
  console.log(crypto.createHash('sha256').update(text).digest('hex'));
  process.exitCode = 3;
}

if (isMainThread) main();
else parentPort.postMessage(words(100000));
