// URL and URLSearchParams. The worker parses addresses with Ada, as Node does.
define("url", () => {
  const { ask } = use("bridge");
  const { TextDecoder } = use("encoding");
  const PARTS = ["href", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];

  const wellFormed = (value) => `${value}`.toWellFormed();

  /** The parts of an address, after setting one of them if asked; null if it is not valid. */
  const partsOf = (address, base = null, part = null, value = null) =>
    JSON.parse(ask("url", JSON.stringify([address, base, part, value])));

  const parse = (address, base) => partsOf(wellFormed(address), base === undefined ? null : wellFormed(base));

  function invalid(input) {
    return Object.assign(new TypeError("Invalid URL"), { code: "ERR_INVALID_URL", input: `${input}` });
  }

  function formEncode(text) {
    const escapeOne = (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;
    return encodeURIComponent(text)
      .replace(/[!'()~]/g, escapeOne)
      .replaceAll("%20", "+");
  }

  function formDecode(text) {
    const decodeRun = (run) =>
      new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.fromHex(run.replaceAll("%", "")));
    return text.replaceAll("+", " ").replace(/(?:%[0-9a-f]{2})+/gi, decodeRun);
  }

  function pairsOf(query) {
    const fields = query.replace(/^\?/, "").split("&").filter(Boolean);
    return fields.map((field) => /^([^=]*)=?(.*)$/s.exec(field).slice(1).map(formDecode));
  }

  let bind; // ties a URLSearchParams to its URL

  class URLSearchParams {
    #pairs;
    #onChange = () => {};

    static {
      bind = (params, query, onChange) => {
        params.#pairs = pairsOf(query);
        params.#onChange = onChange;
      };
    }

    constructor(init = "") {
      if (typeof init !== "object" || init === null) {
        this.#pairs = pairsOf(wellFormed(init ?? ""));
        return;
      }
      this.#pairs = [...(Symbol.iterator in init ? init : Object.entries(init))].map((pair) => {
        const items = typeof pair === "object" ? [...pair] : [];
        if (items.length !== 2) throw new TypeError("Each query pair must be an iterable [name, value] tuple");
        return items.map(wellFormed);
      });
    }

    #replace(pairs) {
      this.#pairs = pairs;
      this.#onChange();
    }

    #matcher(name, value) {
      return (pair) => pair[0] === wellFormed(name) && (value === undefined || pair[1] === wellFormed(value));
    }

    get size() {
      return this.#pairs.length;
    }

    append(name, value) {
      this.#pairs.push([wellFormed(name), wellFormed(value)]);
      this.#onChange();
    }

    delete(name, value) {
      const matches = this.#matcher(name, value);
      this.#replace(this.#pairs.filter((pair) => !matches(pair)));
    }

    get(name) {
      return this.#pairs.find(this.#matcher(name))?.[1] ?? null;
    }

    getAll(name) {
      return this.#pairs.filter(this.#matcher(name)).map((pair) => pair[1]);
    }

    has(name, value) {
      return this.#pairs.some(this.#matcher(name, value));
    }

    set(name, value) {
      const matches = this.#matcher(name);
      const first = this.#pairs.find(matches);
      if (first === undefined) return this.append(name, value);
      first[1] = wellFormed(value);
      this.#replace(this.#pairs.filter((pair) => pair === first || !matches(pair)));
    }

    sort() {
      this.#replace(this.#pairs.toSorted(([a], [b]) => (a < b ? -1 : a > b ? 1 : 0)));
    }

    forEach(callback, self) {
      for (const [name, value] of this) callback.call(self, value, name, this);
    }

    *entries() {
      for (let i = 0; i < this.#pairs.length; i++) yield [...this.#pairs[i]];
    }

    keys() {
      return this.entries().map((pair) => pair[0]);
    }

    values() {
      return this.entries().map((pair) => pair[1]);
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    toString() {
      return this.#pairs.map((pair) => pair.map(formEncode).join("=")).join("&");
    }

    get [Symbol.toStringTag]() {
      return "URLSearchParams";
    }
  }

  class URL {
    #parts;
    #params;

    static {
      for (const part of PARTS) {
        Object.defineProperty(URL.prototype, part, {
          enumerable: true,
          get() {
            return this.#parts[part];
          },
          set(value) {
            if (part === "href") this.#parts = new URL(value).#parts;
            else this.#change(part, wellFormed(value));
            if (this.#params && (part === "href" || part === "search")) this.#bindParams();
          },
        });
      }
    }

    static canParse = (address, base) => parse(address, base) !== null;
    static parse = (address, base) => (URL.canParse(address, base) ? new URL(address, base) : null);

    constructor(address, base) {
      this.#parts = parse(address, base);
      if (this.#parts === null) throw invalid(address);
    }

    #change(part, value) {
      this.#parts = partsOf(this.href, null, part, value) ?? this.#parts;
    }

    #bindParams() {
      bind(this.#params, this.search, () => this.#change("search", `${this.#params}`));
    }

    get origin() {
      return this.#parts.origin;
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams();
        this.#bindParams();
      }
      return this.#params;
    }

    toString() {
      return this.href;
    }

    toJSON() {
      return this.href;
    }

    get [Symbol.toStringTag]() {
      return "URL";
    }
  }

  return { URL, URLSearchParams };
});
