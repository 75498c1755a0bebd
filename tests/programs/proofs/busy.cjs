// Correct code that keeps V8, the thread pool and the native libraries at work.
const crypto = require("node:crypto");
const fs = require("node:fs");
const zlib = require("node:zlib");

const recent = [];

function work() {
  recent.push(Buffer.from(JSON.stringify({ id: crypto.randomUUID(), count: recent.length })));
  if (recent.length > 500) recent.shift();
  zlib.gzip(Buffer.concat(recent), () => fs.readFile(__filename, () => setTimeout(work, 2)));
}

console.log("ready");
work();
