// Lends a parsed value to an editor's function, through proxies that refuse any change once the text is written.
// Freezing would not do, since a program runs in sloppy mode, where a write to a frozen object does nothing silently.
define("loan", () => {
  const { isObject } = use("matching");
  const AWAIT_IN_A_LOOP = "Make the function async, and await in a for...of loop.";
  const OBJECT = Symbol("object"); // A proxy gives its object under this key, far faster than a WeakMap would.

  /** The editors work on the objects themselves, which is faster and is not taken for a read by the program. */
  const unlent = (value) => (isObject(value) ? (value[OBJECT] ?? value) : value);

  /** `observer` is told of each read, and of each write. */
  function lend(name, root, wasGiven, observer) {
    const proxies = new Map();
    let isOver = false;

    function lent(value) {
      if (!isObject(value) || !(value === root || wasGiven(value))) return value;
      let proxy = proxies.get(value);
      if (proxy === undefined) proxies.set(value, (proxy = new Proxy(value, traps)));
      return proxy;
    }

    function refuseIfOver(key) {
      if (!isOver) return;
      const error = new TypeError(
        `${name}: ${JSON.stringify(String(key).slice(0, 60))} was changed after the function had ended, so the ` +
          `text does not have that change. ${AWAIT_IN_A_LOOP} To use the value afterwards, change a copy of it.`,
      );
      // A late change comes from a callback that nothing awaits, whose rejection alone would leave the run a success.
      use("rounds").guarded(() => {
        throw error;
      });
      throw error;
    }

    /** It stops an async callback at once, before the program can send the text somewhere without its changes. */
    function forEach(callback, self) {
      Array.prototype.forEach.call(this, (...args) => {
        if (callback.apply(self, args) instanceof Promise && !isOver) throw unawaited(name);
      });
    }

    const traps = {
      __proto__: null,
      get(object, key) {
        if (key === OBJECT) return object;
        if (key === "forEach" && Array.isArray(object)) return forEach;
        if (!isOver) observer?.noteRead(object, key);
        return lent(object[key]);
      },
      set(object, key, value) {
        refuseIfOver(key);
        observer?.noteWrite(object, key, value);
        return Reflect.set(object, key, unlent(value));
      },
      defineProperty(object, key, descriptor) {
        refuseIfOver(key);
        return Reflect.defineProperty(object, key, descriptor);
      },
      deleteProperty(object, key) {
        refuseIfOver(key);
        return Reflect.deleteProperty(object, key);
      },
    };

    return { value: lent(root), end: () => void (isOver = true) };
  }

  const unawaited = (name) =>
    new TypeError(`${name}: The function ends before its async callbacks do. ${AWAIT_IN_A_LOOP}`);

  return { lend, unawaited, unlent };
});
