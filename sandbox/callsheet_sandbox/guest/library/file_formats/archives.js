// ZIP and GZIP.
define("archives", () => {
  const { optionsFor } = use("arguments");
  const { nextBytes, parsedBytes } = use("parsers");

  function unpacked(name, parser, bytes, options) {
    if (typeof options === "object") optionsFor(name, options, []); // `list.map(GZIP.parse)` passes an index.
    return parsedBytes(name, parser, bytes);
  }

  const GZIP = { parse: (bytes, options) => nextBytes(unpacked("GZIP.parse", "gzip", bytes, options)) };
  const ZIP = {
    parse(bytes, options) {
      const sizes = unpacked("ZIP.parse", "zip", bytes, options);
      return Object.fromEntries(sizes.map(([name, size]) => [name, nextBytes(size)]));
    },
  };

  return { GZIP, ZIP };
});
