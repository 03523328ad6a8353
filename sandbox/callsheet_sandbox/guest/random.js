// Randomness that a resumed run repeats. The seed is secret and new for each chain of resumes, but this is not for cryptography.
define("random", () => {
  const { install } = use("builtins");
  const { imul } = Math;
  const HEX = "0123456789abcdef";

  /** The xoshiro128** generator: 32 bits at a time, from 128 bits of state. */
  function generator(a, b, c, d) {
    const rotate = (x, by) => (x << by) | (x >>> (32 - by));
    return () => {
      const result = imul(rotate(imul(b, 5), 7), 9);
      const shifted = b << 9;
      c ^= a;
      d ^= b;
      b ^= c;
      a ^= d;
      c ^= shifted;
      d = rotate(d, 11);
      return result >>> 0;
    };
  }

  // Two streams, so that corrected code which adds a Math.random() still gets the same ids.
  let numbers, ids;
  let numbersDrawn = 0;
  let idsDrawn = 0;

  const nextForNumbers = () => (numbersDrawn++, numbers());
  const nextForIds = () => (idsDrawn++, ids());

  /** Skip what the recorded run drew in a branch that this run has not taken, so that the other branches match. */
  function catchUp(recordedNumbers, recordedIds) {
    while (numbersDrawn < recordedNumbers) nextForNumbers();
    while (idsDrawn < recordedIds) nextForIds();
  }

  function seed(hex) {
    const [a, b, c, d] = [0, 8, 16, 24].map((at) => parseInt(hex.slice(at, at + 8), 16) | 0);
    numbers = generator(a, b, c, d);
    ids = generator(~d, imul(c, 0x9e3779b1) ^ a, ~b, imul(a, 0x85ebca6b) ^ c);
  }

  function randomUUID() {
    let text = "";
    for (let i = 0, bits = 0; i < 32; i++, bits >>>= 4) {
      if (i % 8 === 0) bits = nextForIds();
      if (i === 8 || i === 12 || i === 16 || i === 20) text += "-";
      text += HEX[i === 12 ? 4 : i === 16 ? 8 | (bits & 3) : bits & 15];
    }
    return text;
  }

  install(Math, "random", function random() {
    return ((nextForNumbers() >>> 5) * 2 ** 26 + (nextForNumbers() >>> 6)) / 2 ** 53;
  });
  install(globalThis, "crypto", { randomUUID });

  return { catchUp, draws: () => [numbersDrawn, idsDrawn], seed };
});
