// structuredClone.
define("clone", () => {
  const ERRORS = { EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError };
  const BOXES = [Boolean, Number, String, BigInt];
  const UNCLONEABLE = [Promise, WeakMap, WeakSet, WeakRef];

  function refuse(value) {
    const what = typeof value === "object" ? `#<${value.constructor.name}>` : String(value).slice(0, 100);
    throw Object.assign(new Error(`${what} could not be cloned.`), { name: "DataCloneError" });
  }

  function structuredClone(root) {
    const copies = new Map();

    function clone(value) {
      if (typeof value === "function" || typeof value === "symbol") refuse(value);
      if (typeof value !== "object" || value === null) return value;
      if (copies.has(value)) return copies.get(value);
      const whole = cloneWhole(value);
      const copy = whole ?? emptyLike(value);
      copies.set(value, copy);
      if (whole === undefined) fill(copy, value);
      return copy;
    }

    /** A copy of an object that holds no other values of the program's. */
    function cloneWhole(value) {
      if (value instanceof Date) return new Date(value.getTime());
      if (value instanceof RegExp) return new RegExp(value.source, value.flags);
      if (value instanceof ArrayBuffer) return value.slice(0);
      if (ArrayBuffer.isView(value)) {
        return new globalThis[value[Symbol.toStringTag]](
          clone(value.buffer),
          value.byteOffset,
          value.length ?? value.byteLength,
        );
      }
      if (UNCLONEABLE.some((kind) => value instanceof kind)) refuse(value);
      return BOXES.some((kind) => value instanceof kind) ? Object(value.valueOf()) : undefined;
    }

    function emptyLike(value) {
      if (Array.isArray(value)) return new Array(value.length);
      if (Error.isError(value))
        return new (Object.hasOwn(ERRORS, value.name) ? ERRORS[value.name] : Error)(value.message);
      return value instanceof Map ? new Map() : value instanceof Set ? new Set() : {};
    }

    function fill(copy, value) {
      const put = (name, enumerable) =>
        Object.defineProperty(copy, name, {
          value: clone(value[name]),
          enumerable,
          writable: true,
          configurable: true,
        });
      if (value instanceof Map) for (const [key, item] of value) copy.set(clone(key), clone(item));
      else if (value instanceof Set) for (const item of value) copy.add(clone(item));
      else if (Error.isError(value))
        for (const name of ["stack", "cause"]) Object.hasOwn(value, name) && put(name, false);
      else for (const name of Object.keys(value)) put(name, true);
    }

    return clone(root);
  }

  return { structuredClone };
});
