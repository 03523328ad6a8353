// Values as they cross to the host and back. What JSON cannot carry is refused by its path, never dropped unnoticed.
define("json", () => {
  const { apply, exec, getPrototypeOf, install, isArray, isError, isPrototypeOf, keys, method } = use("builtins");
  const { defineProperty, newList, parse, quote, slice, String, TypeError } = use("builtins");
  const promisePrototype = use("promises").prototype;
  const { isFinite, isSafeInteger } = Number;
  const [datePrototype, timeOf] = [Date.prototype, method(Date.prototype.getTime)];
  const { rawJSON, isRawJSON } = JSON;
  const { isView } = ArrayBuffer;
  const [objectPrototype, arrayPrototype, toBigInt, Bytes] = [Object.prototype, Array.prototype, BigInt, Uint8Array];
  const [mapPrototype, setPrototype, regExpPrototype] = [Map.prototype, Set.prototype, RegExp.prototype];
  const [bufferPrototype, iteratorPrototype] = [ArrayBuffer.prototype, Iterator.prototype];
  const asyncIterator = Symbol.asyncIterator;
  const boxes = [Number.prototype, String.prototype, Boolean.prototype];
  const eachOfMap = method(mapPrototype.forEach);
  const eachOfSet = method(setPrototype.forEach);
  const MAX_DEPTH = 200;
  const MAX_DIGITS = 4000;
  const MAX_PATH_STEPS = 12;
  const IDENTIFIER = /^[A-Za-z_$][\w$]*$/;
  const LONG_DIGITS = /\d{16}/;
  const LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16,}\s*(?:$|[,\]}])/;
  const INTEGER = /^-?\d+$/;
  const CHECK_THE_NUMBER =
    'Check what it was made from: Number("12,50") and a sum with undefined are NaN. To mean no value, pass null.';

  install(BigInt.prototype, "toJSON", function toJSON() {
    return rawJSON(`${this}`);
  });

  const AWAIT_IT = "Put await before it, or await Promise.all(...) for an array of them.";

  // Every conversion to a string or a number ends in one of these, and would give "[object Promise]", NaN or {}.
  for (const name of ["toString", "toJSON"]) {
    install(promisePrototype, name, () => {
      throw new TypeError(`A promise was used as text or as a number. ${AWAIT_IT}`);
    });
  }

  const THROWS_WHEN_COPIED = {
    __proto__: null,
    enumerable: true,
    get() {
      throw new TypeError(`A promise was spread, or its fields were listed. ${AWAIT_IT}`);
    },
  };

  /** Otherwise `{...old, title}` would lose all of `old`, if the call that gives it was not awaited. */
  function refuseSpread(promise) {
    defineProperty(promise, "(not awaited)", THROWS_WHEN_COPIED);
    return promise;
  }

  const standIns = { __proto__: null }; // It gets its functions once a plan has made a stand-in.

  class Unfit {
    #message;

    constructor(message) {
      this.#message = message;
    }

    static messageOf = (error) =>
      typeof error === "object" && error !== null && #message in error ? error.#message : undefined;
  }

  class Encoder {
    #root;
    #room;
    #maxLength;
    #isStrict;
    #holders = newList();
    #path = newList();
    #depth = 0;

    constructor(root, maxLength, isStrict) {
      this.#root = root;
      this.#isStrict = isStrict;
      this.#room = this.#maxLength = maxLength;
    }

    /** JSON text, or undefined for what JSON leaves out. */
    write(value) {
      switch (typeof value) {
        case "string":
          this.#spend(value.length + 2);
          return quote(value);
        case "number":
          if (isFinite(value)) return `${value}`;
          if (this.#isStrict) this.#refuse(`is ${value}, which JSON cannot carry. ${CHECK_THE_NUMBER}`);
          return "null";
        case "boolean":
          return value ? "true" : "false";
        case "bigint": {
          const digits = `${value}`;
          if (digits.length > MAX_DIGITS) this.#refuse(`has over ${MAX_DIGITS} digits. Make it a string.`);
          this.#spend(digits.length);
          return digits;
        }
        case "object":
          return value === null ? "null" : this.#object(value, true);
        case "function":
          if (standIns.markerOf?.(value) !== undefined) return this.write(standIns.markerOf(value));
          if (this.#depth === 0) this.#refuse("is a function. Call it, and use its result.");
      }
      return undefined;
    }

    #object(value, mayConvert) {
      const prototype = getPrototypeOf(value);
      if (prototype !== objectPrototype && prototype !== arrayPrototype) this.#refuseIfUnready(value);
      const { toJSON } = value;
      if (
        mayConvert &&
        typeof toJSON === "function" &&
        toJSON !== objectPrototype.toJSON &&
        toJSON !== arrayPrototype.toJSON
      ) {
        const converted = apply(toJSON, value, [this.#depth ? `${this.#path[this.#depth - 1]}` : ""]);
        return typeof converted === "object" && converted !== null
          ? this.#object(converted, false)
          : this.write(converted);
      }
      if (isArray(value)) return this.#array(value, value);
      if (prototype === objectPrototype) return this.#record(value, value);
      if (isRawJSON(value)) return this.write(decode(value.rawJSON));
      if (isError(value)) {
        return this.#record(value, { __proto__: null, name: value.name, message: value.message, code: value.code });
      }
      if (isPrototypeOf(mapPrototype, value)) return this.#map(value);
      if (isPrototypeOf(setPrototype, value)) {
        const items = newList();
        eachOfSet(value, (item) => (items[items.length] = item));
        return this.#array(value, items);
      }
      if (isPrototypeOf(regExpPrototype, value)) return this.write(String(value));
      if (isPrototypeOf(bufferPrototype, value)) return this.#array(value, new Bytes(value));
      if (isView(value) && "length" in value) return this.#array(value, value);
      if (isPrototypeOf(iteratorPrototype, value)) return this.#array(value, this.#drain(value));
      if (asyncIterator in value) this.#refuse("is an async iterator. Collect it with await Array.fromAsync(...).");
      for (let i = 0; i < boxes.length; i++) if (prototype === boxes[i]) return this.write(value.valueOf());
      return this.#record(value, value);
    }

    #refuseIfUnready(value) {
      if (isPrototypeOf(promisePrototype, value)) this.#refuse(`is a promise. ${AWAIT_IT}`);
      if (this.#isStrict && isPrototypeOf(datePrototype, value) && !isFinite(timeOf(value))) {
        this.#refuse(`is an invalid date. Make it from ISO text such as "2027-01-31", or pass null to mean no date.`);
      }
    }

    #array(holder, items) {
      const depth = this.#enter(holder);
      let text = "[";
      for (let i = 0, { length } = items; i < length; i++) {
        this.#path[depth] = i;
        this.#spend(2);
        text += (i ? "," : "") + (this.write(items[i]) ?? "null");
      }
      this.#depth = depth;
      return text + "]";
    }

    #record(holder, fields) {
      const depth = this.#enter(holder);
      const names = keys(fields);
      let text = "{";
      for (let i = 0, comma = ""; i < names.length; i++) {
        const name = (this.#path[depth] = names[i]);
        const written = this.write(fields[name]);
        if (written === undefined) continue;
        this.#spend(name.length + 4);
        text += comma + quote(name) + ":" + written;
        comma = ",";
      }
      this.#depth = depth;
      return text + "}";
    }

    #map(map) {
      const fields = { __proto__: null };
      eachOfMap(map, (item, key) => {
        let name = typeof key === "object" && key !== null ? this.write(key) : String(key);
        if (typeof key === "object" && name?.[0] === '"') name = parse(name); // a Date or a URL
        if (name in fields)
          this.#refuse(`is a Map with two keys that both read ${quote(slice(name, 0, 60))}. Use [...map].`);
        fields[name] = item;
      });
      return this.#record(map, fields);
    }

    #drain(iterator) {
      const items = newList();
      for (let step = iterator.next(); !step.done; step = iterator.next()) {
        if (2 * items.length > this.#room) this.#spend(2 * items.length);
        items[items.length] = step.value;
      }
      return items;
    }

    #enter(holder) {
      const depth = this.#depth;
      for (let i = 0; i < depth; i++) {
        if (this.#holders[i] === holder)
          this.#refuse(`is a cycle: it refers back to ${this.#pathTo(i)}. Leave it out.`);
      }
      if (depth >= MAX_DEPTH)
        this.#refuse(`is nested deeper than ${MAX_DEPTH} levels (limits.maxResultBytes). Flatten it.`);
      this.#holders[depth] = holder;
      return this.#depth++;
    }

    #spend(length) {
      if ((this.#room -= length) >= 0) return;
      throw new Unfit(
        `${this.#root} is over ${this.#maxLength} bytes as JSON (limits.maxResultBytes). Make it smaller.`,
      );
    }

    #refuse(why) {
      throw new Unfit(`${this.#pathTo(this.#depth)} ${why}`);
    }

    #pathTo(depth) {
      let text = this.#root;
      for (let i = 0; i < depth && i < MAX_PATH_STEPS; i++) {
        const step = typeof this.#path[i] === "string" ? slice(this.#path[i], 0, 60) : this.#path[i];
        text += typeof step === "string" && exec(IDENTIFIER, step) ? `.${step}` : `[${quote(step)}]`;
      }
      return depth > MAX_PATH_STEPS ? `${text}…` : text;
    }
  }

  /**
   * `{text}`, or `{problem}` with the path from `root` and the fix. With `isStrict`, a number that is not finite and an
   * invalid date are problems too, since the null that JSON makes of them would clear a field.
   */
  function encode(value, root, maxLength, isStrict = false) {
    try {
      return { __proto__: null, text: new Encoder(root, maxLength, isStrict).write(value) ?? "null" };
    } catch (error) {
      const problem = Unfit.messageOf(error) ?? `${root} could not be read: ${use("reasons").messageOf(error)}`;
      return { __proto__: null, problem };
    }
  }

  function keepLongIntegers(_, value, context) {
    if (typeof value !== "number" || isSafeInteger(value)) return value;
    return context.source !== undefined && exec(INTEGER, context.source) ? toBigInt(context.source) : value;
  }

  // A reviver makes parsing several times slower, so it is used only where it could matter.
  function decode(text, reviver) {
    if (!(exec(LONG_DIGITS, text) && exec(LONG_INTEGER, text))) return parse(text, reviver);
    if (typeof reviver !== "function") return parse(text, keepLongIntegers);
    return parse(text, function (key, value, context) {
      return apply(reviver, this, [key, keepLongIntegers(key, value, context), context]);
    });
  }

  // A stand-in's marker inside a JSON string comes through parsing unharmed. Anywhere else it is no JSON.
  install(JSON, "parse", function parse(text, reviver) {
    try {
      return decode(`${text}`, reviver);
    } catch (error) {
      standIns.refuse?.(text, "JSON.parse");
      throw error;
    }
  });

  return { encode, decode, refuseSpread, standIns };
});
