// Ends the guest's script in the simulator, so that one isolate can run many programs. It sees the names of loader.js.
//
// Before each program, the changes that the guest made to the built-ins are taken back, and its files run again. That
// suits only programs which, like the checker's, leave the built-ins alone themselves.
const { defineProperty, deleteProperty, getOwnPropertyDescriptor } = Reflect;
const KEPT = ["builtins", "bridge"]; // The first has no state, and the worker holds the buffer of the second.
const changes = [];

// The guest changes built-ins only through the copy of this function that builtins.js takes.
Reflect.defineProperty = (target, name, descriptor) => {
  const before = getOwnPropertyDescriptor(target, name);
  changes.push({ target, name, before });
  const isFixed = descriptor.configurable === false && before?.configurable;
  return defineProperty(target, name, isFixed ? { ...descriptor, configurable: true } : descriptor);
};
use("builtins");
Reflect.defineProperty = defineProperty;

let main = use("main");
isNewIsolate = false;

function startOver() {
  while (changes.length > 0) {
    const { target, name, before } = changes.pop();
    if (before === undefined) deleteProperty(target, name);
    else defineProperty(target, name, before);
  }
  for (const name in loaded) if (!KEPT.includes(name)) loaded[name] = undefined;
  main = use("main");
}

const guest = {};
let hasRun = false;
for (const name in main) {
  guest[name] = function () {
    if (hasRun && name === "prepare") startOver();
    hasRun ||= name === "prepare";
    return main[name].call(this);
  };
}
return guest;
