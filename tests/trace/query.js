// usage: node query.js FOLDER TRACE SQL
// Loads a trace into the trace processor of Perfetto's web UI, whose files are in FOLDER, and prints a query's text cells.
"use strict";
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const [folder, trace, sql] = process.argv.slice(2);
const [APPEND, FINALIZE, QUERY] = [1, 2, 3];
const MARK = "\u0001\u0002";

// Just enough of protocol buffers for its requests.
const varint = (number) => (number < 128 ? [number] : [(number & 127) | 128, ...varint(number >>> 7)]);
const numberField = (id, number) => Buffer.from([...varint(id << 3), ...varint(number)]);
const bytesField = (id, bytes) => Buffer.concat([Buffer.from([...varint((id << 3) | 2), ...varint(bytes.length)]), bytes]);
const request = (order, method, ...fields) =>
  new Uint8Array(bytesField(1, Buffer.concat([numberField(1, order), numberField(2, method), ...fields])));

// The bundle expects to be a web worker, and is ready after one turn of the event loop.
const load = (name) => fs.readFileSync(path.join(folder, path.basename(name)));
Object.assign(globalThis, {
  self: globalThis,
  WorkerGlobalScope: Object,
  location: { href: "http://localhost/" },
  XMLHttpRequest: class {
    open(_, name) {
      this.response = load(name);
    }
    send() {}
  },
});
const output = process.stdout;
globalThis.process = undefined;
vm.runInThisContext(load("engine_bundle.js").toString());

setTimeout(() => {
  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  globalThis.onmessage({ data: port });
  const marked = `with found(cell) as (${sql}) select '${MARK}' || cell || '${MARK}' from found`;
  port.onmessage({ data: request(1, APPEND, bytesField(101, fs.readFileSync(trace))) });
  port.onmessage({ data: request(2, FINALIZE) });
  port.onmessage({ data: request(3, QUERY, bytesField(103, bytesField(1, Buffer.from(marked)))) });
  const cells = Buffer.concat(replies).toString().matchAll(new RegExp(`${MARK}([ -~]+)${MARK}\0`, "g"));
  for (const [, cell] of cells) output.write(`${cell}\n`);
});
