// Works out which items and keys of an edited value are which of the old ones, so that each can keep its text.
define("matching", () => {
  const ARRAY_INDEX = /^(?:0|[1-9]\d{0,8})$/;

  const isObject = (value) => typeof value === "object" && value !== null;
  const isRecord = (value) => isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));

  /** Equal for equal plain values. It reads only a few levels, so a cycle is left for the encoder to refuse. */
  function signatureOf(value, levels = 6) {
    if (!isObject(value))
      return typeof value === "string" ? `"${value}` : typeof value === "function" ? "" : String(value);
    if (levels === 0) return "";
    return `{${Object.keys(value).map((key) => `${key}:${signatureOf(value[key], levels - 1)}`)}}`;
  }

  /**
   * For each item of `after`, its index in `before`, or -1 if it is new.
   * `indexOf` gives the old index of an object that was there before, whatever has been done to it since.
   * `mayPair` is asked, with an old index and an item, before a match that is only a guess.
   */
  function matchItems(before, after, indexOf, mayPair = () => true) {
    const matches = new Array(after.length).fill(-1);
    const isTaken = new Array(before.length).fill(false);
    let count = 0;
    const pair = (at, old) => {
      if (matches[at] >= 0 || old === undefined || isTaken[old]) return;
      matches[at] = old;
      isTaken[old] = true;
      count++;
    };
    const steps = [byIdentity, byPlace, byValue, byFields, byGap];
    for (const step of steps) if (count < Math.min(before.length, after.length)) step();
    return matches;

    function byIdentity() {
      after.forEach((item, at) => isObject(item) && pair(at, indexOf(item)));
    }

    // Of several equal scalars, each should stay the one that it was.
    function byPlace() {
      const shift = before.length - after.length;
      let first = 0;
      for (; first < after.length && first < before.length && Object.is(after[first], before[first]); first++) {
        pair(first, first);
      }
      for (let at = after.length - 1; at >= first && at + shift >= first; at--) {
        if (Object.is(after[at], before[at + shift])) pair(at, at + shift);
        else if (shift !== 0) break;
      }
    }

    function byValue() {
      const waiting = Map.groupBy(freeIndexes().reverse(), (old) => signatureOf(before[old]));
      after.forEach((item, at) => matches[at] < 0 && pair(at, waiting.get(signatureOf(item))?.pop()));
    }

    // A changed copy, such as {...row, total}, is known by the fields that only one old item has.
    function byFields() {
      const owners = new Map();
      for (const old of freeIndexes()) {
        for (const field of fieldsOf(before[old])) owners.set(field, owners.has(field) ? undefined : old);
      }
      const claims = [];
      after.forEach((item, at) => {
        if (matches[at] >= 0) return;
        const candidates = fieldsOf(item).flatMap((field) => owners.get(field) ?? []);
        for (const [old, votes] of Map.groupBy(candidates, (old) => old)) claims.push({ at, old, votes: votes.length });
      });
      claims.sort((a, b) => b.votes - a.votes || Math.abs(a.at - a.old) - Math.abs(b.at - b.old));
      for (const { at, old } of claims) if (matches[at] < 0 && mayPair(old, after[at])) pair(at, old);
    }

    // What is left has replaced whatever stood after the same neighbour.
    function byGap() {
      for (let at = 0, old = 0; at < after.length; at++) {
        const isFree = old < before.length && !isTaken[old];
        if (isFree && matches[at] < 0 && mayPair(old, after[at])) pair(at, old);
        if (matches[at] >= 0) old = matches[at] + 1;
        else if (isFree && before.length === after.length) old++;
      }
    }

    function freeIndexes() {
      return [...before.keys()].filter((old) => !isTaken[old]);
    }
  }

  const fieldsOf = (item) =>
    isObject(item) ? Object.keys(item).map((key) => `${key}:${signatureOf(item[key], 2)}`) : [];

  /**
   * The keys after an edit, in the order to write them, each as `{name, old}`. A new key has no `old`.
   * `oldNames` has the old name of each key that was renamed. The `unordered` keys stay where they were.
   */
  function matchKeys(before, after, oldNames, unordered = new Set()) {
    const places = new Map(before.map((name, place) => [name, place]));
    // JavaScript lists keys such as "404" first, so their order says nothing of what the program meant.
    const isOrdered = (name) => !ARRAY_INDEX.test(name) && !unordered.has(name);
    const kept = after.filter((name) => places.has(name) && isOrdered(name));
    const keptPlaces = kept.map((name) => places.get(name)).sort((a, b) => a - b);
    const isReordered = kept.some((name, at) => places.get(name) !== keptPlaces[at]);
    kept.forEach((name, at) => places.set(name, keptPlaces[at]));
    const keys = after.map((name) => ({ name, old: places.has(name) ? name : oldNames.get(name) }));
    let next = before.length; // A new key goes before the old one that follows it.
    for (const key of keys.toReversed()) {
      if (key.old !== undefined) key.place = places.get(key.old);
      else key.place = isOrdered(key.name) ? next - 0.5 : before.length;
      if (key.old === key.name && isOrdered(key.name)) next = key.place;
    }
    return { keys: keys.sort((a, b) => a.place - b.place), isReordered };
  }

  return { isObject, isRecord, matchItems, matchKeys, signatureOf };
});
