// Takes away what a program must not have, explains what it may look for in vain, and offers the larger helpers.
define("globals", () => {
  const { defineProperty, Error, install, Proxy } = use("builtins");

  // These can run code between rounds, or allocate outside the heap limit.
  for (const name of ["Atomics", "FinalizationRegistry", "SharedArrayBuffer", "WebAssembly"]) delete globalThis[name];

  const USE_TOOLS = "Call tools.<connector>.<tool>(args) instead; search(query) finds one.";
  const NO_MODULES =
    `a program has no modules, and reaches files only through tools. ${USE_TOOLS} ` +
    "Built in are files, CSV, YAML, XLSX.parse, ZIP.parse, GZIP.parse, TOML.parse, XML.parse, HTML.select, JSON.extract, crypto.subtle.digest, URL, Temporal and Intl.";
  const INSTEAD = {
    __proto__: null,
    fetch: `a program has no network. ${USE_TOOLS}`,
    require: NO_MODULES,
    import: NO_MODULES,
    process:
      "a program has no environment. Pass data in `inputs`, return the result, and reach the world through tools.",
    eval: "write the code in the program itself, read data with JSON.parse, and call tools by name: tools[connector][tool](args).",
  };

  function refuse(name) {
    throw new Error(`${name} is not available: ${INSTEAD[name]}`);
  }

  for (const name of ["fetch", "require", "eval"]) install(globalThis, name, () => refuse(name));
  install(globalThis, "process", new Proxy({}, { __proto__: null, get: () => refuse("process") }));

  const LAZY = {
    url: ["URL", "URLSearchParams"],
    encoding: ["TextEncoder", "TextDecoder", "atob", "btoa"],
    clone: ["structuredClone"],
    files: ["files"],
  };
  for (const [file, names] of Object.entries(LAZY)) {
    for (const name of names) {
      const set = (value) => install(globalThis, name, value);
      defineProperty(globalThis, name, { configurable: true, get: () => use(file)[name], set });
    }
  }

  Error.stackTraceLimit = 20; // enough to reach the program's line from inside these files

  return { refuse };
});
