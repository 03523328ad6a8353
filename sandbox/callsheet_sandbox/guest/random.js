// Randomness that a resumed run repeats. The seed is secret, and new for each chain of resumes.
define("random", () => {
  const { install } = use("builtins");
  const { imul } = Math;
  const HEX = "0123456789abcdef";
  const rotate = (x, by) => (x << by) | (x >>> (32 - by));

  /** The xoshiro128** generator: 32 bits at a time, from 128 bits of state. */
  function generator(a, b, c, d) {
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

  /** The words of ChaCha20's key stream (RFC 8439). None of them tells anything of the others, or of the key. */
  function keyStream(key, nonce) {
    const start = [0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, ...key, 0, nonce, 0, 0];
    const block = start.slice();
    let used = 16;

    function mix(a, b, d, by) {
      block[a] = (block[a] + block[b]) | 0;
      block[d] = rotate(block[d] ^ block[a], by);
    }

    function quarterRound(a, b, c, d) {
      mix(a, b, d, 16);
      mix(c, d, b, 12);
      mix(a, b, d, 8);
      mix(c, d, b, 7);
    }

    function nextBlock() {
      for (let i = 0; i < 16; i++) block[i] = start[i];
      for (let round = 0; round < 20; round++)
        for (let column = 0, slant = round % 2; column < 4; column++)
          quarterRound(column, 4 + ((column + slant) % 4), 8 + ((column + 2 * slant) % 4), 12 + ((column + 3 * slant) % 4));
      for (let i = 0; i < 16; i++) block[i] += start[i];
      start[12]++;
      used = 0;
    }

    return () => {
      if (used === 16) nextBlock();
      return block[used++] >>> 0;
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
    const words = hex.match(/.{8}/g).map((word) => parseInt(word, 16) | 0);
    if (words.length === 8) {
      const forNumbers = keyStream(words, 1);
      ids = keyStream(words, 0);
      numbers = () => (numbers = generator(forNumbers(), forNumbers(), forNumbers(), forNumbers()))();
      return;
    }
    // A record of store format 1 or 2 has half the seed, and its writes hold the ids that this gives.
    const [a, b, c, d] = words;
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
