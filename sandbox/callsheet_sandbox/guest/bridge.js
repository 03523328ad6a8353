// Asks the worker for something in the middle of a round, and waits for the answer.
// The text travels in a buffer that both sides can see: two units for its length, then UTF-16.
// Bytes travel in a window at its end. No view of the buffer may reach a function that a program could replace.
define("bridge", () => {
  const { apply, charCodeAt, fromCharCode, method } = use("builtins");
  const CAPACITY = 2 ** 22;
  const HEAD = 2;
  const CHUNK = 4096;
  const buffer = new ArrayBuffer(2 * (HEAD + CAPACITY));
  const units = new Uint16Array(buffer);
  const { setPrototypeOf } = Reflect;
  const Units = Uint16Array;
  // A view's `length` is a getter that a program could replace, so each view is given the original.
  const originalLength = Object.getOwnPropertyDescriptor(Object.getPrototypeOf(Units.prototype), "length");
  const UNITS_PROTOTYPE = Object.create(null, { length: originalLength });
  const WINDOW_BYTES = 2 ** 20;
  const WINDOW_AT = buffer.byteLength - WINDOW_BYTES;
  const Bytes = Uint8Array;
  const set = method(Bytes.prototype.set);
  let ring;

  const putBytes = (bytes) => set(new Bytes(buffer, WINDOW_AT), bytes);
  const takeBytes = (count, target, at) => set(target, new Bytes(buffer, WINDOW_AT, count), at);

  function ask(topic, text) {
    const message = `${topic} ${text}`;
    const length = message.length < CAPACITY ? message.length : CAPACITY;
    units[0] = length & 0xffff;
    units[1] = length >>> 16;
    for (let i = 0; i < length; i++) units[HEAD + i] = charCodeAt(message, i);
    ring();

    const answerLength = units[0] + units[1] * 0x10000;
    let answer = "";
    for (let at = 0; at < answerLength; at += CHUNK) {
      const count = answerLength - at < CHUNK ? answerLength - at : CHUNK;
      const chunk = new Units(buffer, 2 * (HEAD + at), count);
      setPrototypeOf(chunk, UNITS_PROTOTYPE);
      answer += apply(fromCharCode, undefined, chunk);
    }
    return answer;
  }

  function connect(bell) {
    ring = bell;
    return buffer;
  }

  return { ask, connect, putBytes, takeBytes };
});
