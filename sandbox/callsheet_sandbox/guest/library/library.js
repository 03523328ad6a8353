// Offers the library's globals. The worker loads this folder only for a program whose text names one of them.
define("library", () => {
  const { defineProperty, install } = use("builtins");

  function offer(owner, name, file) {
    const set = (value) => install(owner, name, value);
    defineProperty(owner, name, { __proto__: null, configurable: true, get: () => use(file)[name], set });
  }

  offer(globalThis, "CSV", "csv");
  offer(globalThis, "YAML", "yaml");
  for (const name of ["XML", "HTML"]) offer(globalThis, name, "formats");
  offer(JSON, "extract", "formats");
  offer(crypto, "subtle", "formats");

  return { offer };
});
