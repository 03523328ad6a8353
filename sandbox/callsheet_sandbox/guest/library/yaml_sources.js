// Remembers the YAML that this run has parsed, to notice when a program is about to write a damaged copy of it.
define("yaml_sources", () => {
  const { encode } = use("json");
  const { isObject, signatureOf } = use("matching");
  const { parsed } = use("parsers");
  // What a text would lose is worked out only when it matters, so the newest texts are held until then.
  const MAX_HELD_CHARACTERS = 2 ** 22;
  const MAX_TEXTS = 2000;
  const MAX_KEYS = 200;
  const UNKNOWN_LOSS = "any comments, tags and spellings";
  const sources = []; // the oldest first
  let [heldCharacters, firstHeld] = [0, 0];

  /** A list has no keys of its own, and is known by its items' keys, or by the items that have none. */
  function topKeysOf(value) {
    if (value instanceof Map) return new Set(value.keys());
    if (!Array.isArray(value)) return new Set(isObject(value) ? Object.keys(value) : []);
    const keys = new Set();
    for (const item of value) {
      if (isObject(item)) for (const key of Object.keys(item)) keys.add(`- ${key}:`);
      else if (typeof item !== "function") keys.add(`- ${String(item)}`);
    }
    return keys;
  }

  function sampleOf(keys) {
    const stride = Math.ceil(keys.size / MAX_KEYS);
    return [...keys].filter((_, at) => at % stride === 0);
  }

  function remember(text, documents) {
    sources.push({ text, documents: documents.map((document) => ({ keys: sampleOf(topKeysOf(document)) })) });
    heldCharacters += text.length;
    while (
      firstHeld < sources.length - 1 &&
      (heldCharacters > MAX_HELD_CHARACTERS || sources.length - firstHeld > MAX_TEXTS)
    ) {
      heldCharacters -= sources[firstHeld].text.length;
      sources[firstHeld++].text = undefined;
    }
    if (firstHeld > MAX_TEXTS) firstHeld -= sources.splice(0, firstHeld - MAX_TEXTS / 2).length;
  }

  /** What would be lost if this value were written in place of a document that it resembles, or undefined. */
  function lossFrom(value) {
    const keys = topKeysOf(value);
    for (const source of sources.toReversed()) {
      for (const [index, document] of source.documents.entries()) {
        if (2 * document.keys.filter((key) => keys.has(key)).length <= document.keys.length) continue;
        if (source.text !== undefined) source.losses ??= parsed("YAML.stringify", "yaml_losses", source.text);
        const loss = source.losses?.[index];
        if (loss !== null && !isAnother(value, source, index)) return loss ?? UNKNOWN_LOSS;
      }
    }
    return undefined;
  }

  const documentsIn = (text) => parsed("YAML.stringify", "yaml", text).filter((document) => document !== null);

  function* leavesOf(value, path = "") {
    if (!isObject(value)) yield `${path}=${signatureOf(value)}`;
    else for (const key of Object.keys(value)) yield* leavesOf(value[key], `${path}/${key}`);
  }

  /** Documents of one family, such as manifests, share their top-level keys. A changed copy shares its values too. */
  function isAnother(value, source, index) {
    if (source.text === undefined || Array.isArray(value) || value instanceof Map) return false;
    const { keys } = source.documents[index];
    const hasOtherKeys =
      keys.some((key) => !Object.hasOwn(value, key)) && Object.keys(value).some((key) => !keys.includes(key));
    if (!hasOtherKeys && typeof value.kind !== "string") return false;
    source.outlines ??= documentsIn(source.text).map((document) => ({
      identity: identityOf(document),
      leaves: sampleOf(new Set(leavesOf(document))),
    }));
    const { identity, leaves } = source.outlines[index];
    if (!hasOtherKeys && identity === identityOf(value)) return false;
    const present = new Set(leavesOf(JSON.parse(encode(value, "value", Infinity).text)));
    return 2 * leaves.filter((leaf) => present.has(leaf)).length <= leaves.length;
  }

  const identityOf = ({ kind, metadata }) => signatureOf([kind, metadata?.name]);

  /** The texts that are still held, and that no earlier call has given. */
  function takeNewTexts() {
    const fresh = sources.slice(Math.max(sources.findLastIndex((source) => source.isTaken) + 1, firstHeld));
    for (const source of fresh) source.isTaken = true;
    return fresh.map(({ text }) => text);
  }

  return { documentsIn, lossFrom, remember, takeNewTexts };
});
