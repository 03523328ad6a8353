// The built-ins that reporting depends on, captured before a program can replace them.
// Code that uses these also avoids `for...of`, spread and array methods, which a program can redirect.
define("builtins", () => {
  const { call } = Function.prototype;
  const method = (fn) => call.bind(fn);
  const { apply, construct, defineProperty, getPrototypeOf, setPrototypeOf } = Reflect;

  return {
    __proto__: null,
    apply,
    construct,
    defineProperty,
    getPrototypeOf,
    method,
    Error,
    Proxy,
    String,
    TypeError,
    exec: method(RegExp.prototype.exec),
    charCodeAt: method(String.prototype.charCodeAt),
    fromCharCode: String.fromCharCode,
    indexOf: method(String.prototype.indexOf),
    slice: method(String.prototype.slice),
    isArray: Array.isArray,
    isError: Error.isError,
    isPrototypeOf: method(Object.prototype.isPrototypeOf),
    keys: Object.keys,
    parse: JSON.parse,
    quote: JSON.stringify,

    /** An array that inherits nothing. */
    newList() {
      const list = [];
      setPrototypeOf(list, null);
      return list;
    },

    /** Set a property the way that the language's own are set: replaceable, and not listed. */
    install(target, name, value) {
      defineProperty(target, name, { __proto__: null, value, writable: true, configurable: true, enumerable: false });
    },
  };
});
