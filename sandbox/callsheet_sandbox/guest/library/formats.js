// XML, HTML, JSON.extract and crypto.subtle.digest. The worker's parsers do the work: see worker/parsers.
define("formats", () => {
  const { standIns } = use("json");
  const { bytesFor, described, isBytes, isFile, isUndecoded, optionsFor, textFor } = use("arguments");
  const { newPromise } = use("promises");
  const { answerOf, parsed, parsedBytes, valueIn } = use("parsers");
  const IN_NAMED_ZONE = /(\d{4}-[\d-]{5}T[\d:.]{8,15})\uffff\[([^\]"]*)\]([01])/g;
  const HASHES = ["SHA-1", "SHA-256", "SHA-384", "SHA-512"];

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

  const XML = {
    parse(given) {
      standIns.refuse?.(given, "XML.parse");
      const isText = !(isBytes(given) || isFile(given) || typeof given?.base64 === "string");
      const events = isText ? parsed("XML.parse", "xml", given) : parsedBytes("XML.parse", "xml_bytes", given);
      return elementsOf(events, false)[0];
    },
  };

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
    if (isParsed && !isUndecoded(text) && !isFile(text)) return all ? [text] : text;
    return valueIn("JSON.extract", answerOf("JSON.extract", "json", text, all).replace(IN_NAMED_ZONE, withOffset));
  }

  /** The worker has no rules of time zones, so it marks a Python datetime that names one. */
  function withOffset(_, local, zone, fold) {
    try {
      // As in Python, the first of two readings has the offset from before the clocks changed, and the second the other.
      const time = Temporal.PlainDateTime.from(local);
      const [earlier, later] = ["earlier", "later"].map((disambiguation) =>
        time.toZonedDateTime(zone, { disambiguation }),
      );
      return local + (fold === "0" ? earlier : later).offset;
    } catch {
      return `${local}[${zone}]`;
    }
  }

  function digestOf(algorithm, data) {
    const name = `${algorithm?.name ?? algorithm}`.toUpperCase();
    standIns.refuse?.(data, "crypto.subtle.digest");
    if (!HASHES.includes(name)) {
      const message = `crypto.subtle.digest knows ${HASHES.join(", ")}, and not ${name.slice(0, 40)}.`;
      throw Object.assign(new Error(message), { name: "NotSupportedError" });
    }
    if (!isBytes(data)) {
      const advice = "such as new TextEncoder().encode(text)";
      throw new TypeError(`crypto.subtle.digest takes bytes, ${advice}, and was given ${described(data)}.`);
    }
    const bytes = bytesFor("crypto.subtle.digest", data);
    return Uint8Array.fromHex(parsed("crypto.subtle.digest", "digest", bytes.toBase64(), name)).buffer;
  }

  const subtle = { digest: (algorithm, data) => newPromise((resolve) => resolve(digestOf(algorithm, data))) };

  return { extract, HTML, subtle, XML };
});
