// Joins the guest's files. The worker puts this one first, inside a function that ends in `return use("main")`.
// A file's body runs when something first uses it, so a program pays only for what it touches.

const factories = { __proto__: null };
const loaded = { __proto__: null };
let isNewIsolate = true; // Only the checker's simulator runs the files more than once in one isolate.

function define(name, factory) {
  factories[name] = factory;
}

function use(name) {
  return (loaded[name] ??= factories[name]());
}
