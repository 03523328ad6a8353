// TOML.
define("toml", () => ({ TOML: { parse: (text) => use("parsers").parsed("TOML.parse", "toml", text) } }));
