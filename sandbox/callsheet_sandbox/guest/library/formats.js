// YAML, XML, HTML, JSON.extract and crypto.subtle.digest. The worker's parsers do the work: see worker/parsers.
define("formats", () => {
  const { ask } = use("bridge");
  const { decode, encode, standIns } = use("json");
  const { described, optionsFor, textFor } = use("arguments");
  const { newPromise } = use("promises");
  const PIECE_LENGTH = 2 ** 20;
  const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];

  function parsed(name, parser, given, ...options) {
    const text = textFor(name, given).toWellFormed();
    for (let at = 0, end; at < text.length; at = end) {
      end = at + PIECE_LENGTH + (text.codePointAt(at + PIECE_LENGTH - 1) > 0xffff ? 1 : 0);
      ask("parse", `+${text.slice(at, end)}`);
    }
    let answerText = ask("parse", `?${JSON.stringify([parser, ...options])}`);
    for (let piece; (piece = ask("parse", ">")) !== "";) answerText += piece;
    const answer = answerText === "" ? { problem: "The parser failed on this text." } : decode(answerText);
    if (answer.isOutOfMemory) {
      use("rounds").fail("memory_exceeded", { message: "", line: use("reasons").currentLine() });
      throw new RangeError(`${name} ran out of memory.`);
    }
    if (answer.problem !== undefined) throw new SyntaxError(`${name}: ${answer.problem}`);
    return answer.notFinite === undefined ? answer.value : withNotFinite(answer.value, answer.notFinite);
  }

  function withNotFinite(value, mark) {
    if (typeof value === "string") return value.startsWith(mark) ? Number(value.slice(mark.length)) : value;
    if (typeof value !== "object" || value === null) return value;
    if (Array.isArray(value)) return value.map((item) => withNotFinite(item, mark));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withNotFinite(item, mark)]));
  }

  /** The outermost elements of a parser's flat list, or with `isHtml` those that it marked as matches. */
  function elementsOf(events, isHtml) {
    const [matches, open] = [[], [{ text: "", children: [] }]];
    for (const event of events) {
      if (typeof event === "string") {
        open.at(-1).text += event;
      } else if (event === 0) {
        const { name, text } = open.pop();
        const isCode = isHtml && (name === "script" || name === "style");
        open.at(-1).text += isCode ? "" : isHtml && name === "br" ? "\n" : text;
      } else {
        const element = { name: event[0], attributes: event[1], text: "", children: [] };
        open.at(-1).children.push(element);
        open.push(element);
        if (event[2]) matches.push(element);
      }
    }
    return isHtml ? matches : open[0].children;
  }

  const YAML = {
    parse(text) {
      const documents = parsed("YAML.parse", "yaml", text).filter((document) => document !== null);
      if (documents.length <= 1) return documents[0] ?? null;
      throw new SyntaxError(`YAML.parse: The text has ${documents.length} documents. YAML.parseAll gives them all.`);
    },

    parseAll: (text) => parsed("YAML.parseAll", "yaml", text).filter((document) => document !== null),

    stringify(value) {
      const { text, problem } = encode(value, "value", Infinity);
      if (problem !== undefined) throw new TypeError(`YAML.stringify: ${problem}`);
      return parsed("YAML.stringify", "to_yaml", text);
    },
  };

  const XML = { parse: (text) => elementsOf(parsed("XML.parse", "xml", text), false)[0] };

  const HTML = {
    select(html, selector) {
      if (typeof html === "object" && Array.isArray(html?.children)) {
        throw new TypeError("HTML.select takes text, not an element. Use its .children, or a longer selector.");
      }
      const css = textFor("The selector of HTML.select", selector).toWellFormed();
      return elementsOf(parsed("HTML.select", "html", html, css), true);
    },
  };

  function extract(text, options) {
    const all = Boolean(optionsFor("JSON.extract", options, ["all"]).all);
    // A tool's value is already parsed when all of its text was JSON, and a program cannot know that in advance.
    const isParsed = Array.isArray(text) || (text != null && Object.getPrototypeOf(text) === Object.prototype);
    if (isParsed) return all ? [text] : text;
    return parsed("JSON.extract", "json", text, all);
  }

  function digestOf(algorithm, data) {
    const name = `${algorithm?.name ?? algorithm}`.toUpperCase();
    standIns.refuse?.(data, "crypto.subtle.digest");
    if (!HASHES.includes(name)) {
      const message = `crypto.subtle.digest knows ${HASHES.join(", ")}, and not ${name.slice(0, 40)}.`;
      throw Object.assign(new Error(message), { name: "NotSupportedError" });
    }
    const isView = ArrayBuffer.isView(data);
    if (!isView && !(data instanceof ArrayBuffer)) {
      const advice = "such as new TextEncoder().encode(text)";
      throw new TypeError(`crypto.subtle.digest takes bytes, ${advice}, and was given ${described(data)}.`);
    }
    const bytes = isView ? new Uint8Array(data.buffer, data.byteOffset, data.byteLength) : new Uint8Array(data);
    return Uint8Array.fromHex(parsed("crypto.subtle.digest", "digest", bytes.toBase64(), name)).buffer;
  }

  const subtle = { digest: (algorithm, data) => newPromise((resolve) => resolve(digestOf(algorithm, data))) };

  return { extract, HTML, subtle, XML, YAML };
});
