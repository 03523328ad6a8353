// YAML.
define("yaml", () => {
  const { encode, standIns } = use("json");
  const { parsed } = use("parsers");
  const { lossInParts } = use("yaml_parts");
  const { lossFrom, remember } = use("yaml_sources");

  function documentsOf(name, text) {
    const documents = parsed(name, "yaml", text).filter((document) => document !== null);
    remember(text, documents);
    return documents;
  }

  const YAML = {
    parse(text) {
      const documents = documentsOf("YAML.parse", text);
      if (documents.length <= 1) return documents[0] ?? null;
      throw new SyntaxError(`YAML.parse: The text has ${documents.length} documents. YAML.parseAll gives them all.`);
    },

    parseAll: (text) => documentsOf("YAML.parseAll", text),

    edit: (text, change, options) => use("yaml_edit").edit(text, change, options),

    stringify(value, options) {
      const { text, problem } = encode(value, "value", Infinity, true);
      if (problem !== undefined) throw new TypeError(`YAML.stringify: ${problem}`);
      standIns.refuse?.(text, "YAML.stringify");
      standIns.refuse?.(options?.plain, "YAML.stringify");
      const loss = options?.plain ? undefined : (lossFrom(value) ?? lossInParts(text));
      if (loss !== undefined) {
        throw new TypeError(
          `YAML.stringify: The value seems to come from YAML that this run parsed, and would lose ${loss}. ` +
            "Use YAML.edit(text, (doc) => { doc.key = value }), which alters only what you change, " +
            "or YAML.stringify(value, {plain: true}) to write it anew.",
        );
      }
      return parsed("YAML.stringify", "to_yaml", text);
    },
  };

  return { YAML };
});
