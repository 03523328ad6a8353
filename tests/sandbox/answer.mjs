// Runs each program of a JSON array on stdin, and prints how each ended.
import { json } from "node:stream/consumers";
import { formatWithOptions } from "node:util";
import { promiseHooks } from "node:v8";

const AsyncFunction = (async () => {}).constructor;
const births = new WeakMap();
let born = 0;
promiseHooks.onInit((promise) => births.set(promise, born++));

const unhandled = new Map();
process.on("unhandledRejection", (reason, promise) => unhandled.set(promise, reason));
process.on("rejectionHandled", (promise) => unhandled.delete(promise));

const answers = [];
for (const code of await json(process.stdin)) {
  const logs = [];
  const log = (...args) => logs.push(formatWithOptions({ breakLength: Infinity, compact: true, depth: 8 }, ...args));
  const value = await new AsyncFunction("console", code)({ log });
  const returned = JSON.stringify(value ?? null);
  await new Promise(setImmediate);
  const inOrder = [...unhandled].sort(([a], [b]) => births.get(a) - births.get(b));
  answers.push({ value: JSON.parse(returned), logs, unhandled: inOrder.map(([, reason]) => reason.message) });
  unhandled.clear();
}
process.stdout.write(JSON.stringify(answers));
