// Describes what a program did to YAML documents, for worker/parsers/yaml_editor.py.
//
// A change has an `id`, and either the new `value`, or these for a mapping or a list that is still one:
//   changed      pairs of an old key or index and its change
//   order        if members came, went or moved: the old keys or indexes that stay, and `{key, value}` for new members
//   renamed      pairs of an old key and its new name
//   isReordered  whether the program put the old keys in another order
define("yaml_changes", () => {
  const { decode, encode, standIns } = use("json");
  const { isObject, isRecord, matchItems, matchKeys, signatureOf } = use("matching");

  /** A value as it will be read back. */
  function plain(value) {
    const isPlain = !isObject(value) || Array.isArray(value) || (isRecord(value) && typeof value.toJSON !== "function");
    return isPlain ? value : decode(encode(value, "", Infinity).text);
  }

  const isWritten = (value) => value !== undefined && typeof value !== "function" && typeof value !== "symbol";
  const isNumeric = (value) => typeof value === "number" || typeof value === "bigint";

  /** The steps to the first place where a parsed value is not the wanted one, or undefined. */
  function firstDifference(parsed, given) {
    if (parsed === given) return undefined;
    const wanted = plain(given);
    if (!isObject(parsed) || !isObject(wanted)) {
      if (!isNumeric(parsed) || !isNumeric(wanted)) return parsed === (wanted ?? null) ? undefined : [];
      // The parser rounds an integer past 2^63, and gives a BigInt for one past 2^53.
      const isSame = typeof parsed === typeof wanted ? parsed === wanted : Number(parsed) === Number(wanted);
      return isSame || Object.is(parsed, wanted) ? undefined : [];
    }
    if (Array.isArray(parsed) !== Array.isArray(wanted)) return [];
    if (Array.isArray(parsed) && parsed.length !== wanted.length) return [];
    const steps = Array.isArray(parsed) ? [...parsed.keys()] : Object.keys(parsed);
    for (const step of steps) {
      const inner = Object.hasOwn(wanted, step) ? firstDifference(parsed[step], wanted[step]) : [];
      if (inner !== undefined) return [step, ...inner];
    }
    const missing = Object.keys(wanted).find((key) => !Object.hasOwn(parsed, key) && isWritten(wanted[key]));
    return missing === undefined ? undefined : [missing];
  }

  const stepsTo = (place) => (place === undefined ? [] : [...stepsTo(place.parent), place.step]);

  class Changes {
    /** The objects that were put under another parent, and so are written anew. */
    moved = [];
    #before;
    #origins = new Map(); // for each object that the program is given: a copy, and its place
    #made = []; // by id: a change, its place in the new value, and what is wanted there
    #pathOf;

    constructor(documents, pathOf) {
      this.#pathOf = pathOf;
      this.#before = documents.map((document, step) => this.#copy(document, undefined, step));
    }

    wasGiven = (object) => this.#origins.has(object);

    /** Pairs of a document's index and its change. */
    of(documents) {
      return documents.flatMap((document, step) => {
        const change = this.#change(this.#before[step], document, { step });
        return change === undefined ? [] : [[step, change]];
      });
    }

    /** Have a change written in its own place, if the alias there did not bring it. Says whether that was needed. */
    insist(id, documents) {
      const { change, place, wanted, isInPlace } = this.#made[id];
      const found = stepsTo(place).reduce((holder, step) => holder?.[step], documents);
      if (found !== undefined && firstDifference(found, wanted) === undefined) return false;
      if (isInPlace) {
        const path = this.#pathTo(place);
        throw new TypeError(
          `YAML.edit: ${path} comes from an alias, so it has no text of its own to change. Make the same change at ` +
            `its anchor and its other aliases, or give it its own copy first: ${path} = structuredClone(${path}).`,
        );
      }
      Object.assign(change, { value: this.#json(wanted, place), isInsisted: true });
      return true;
    }

    #pathTo(place) {
      return this.#pathOf(stepsTo(place));
    }

    #copy(value, parent, step) {
      if (!isObject(value)) return value;
      const copy = Array.isArray(value) ? [...value] : { ...value };
      const origin = { copy, parent, step };
      this.#origins.set(value, origin);
      for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
        if (isObject(value[key])) copy[key] = this.#copy(value[key], origin, key);
      }
      return copy;
    }

    #note(change, place, wanted, isInPlace = false) {
      change.id = this.#made.push({ change, place, wanted, isInPlace }) - 1;
      return change;
    }

    #change(before, after, place) {
      if (Object.is(before, after)) return undefined;
      const origin = isObject(after) ? this.#origins.get(after) : undefined;
      const areLists = Array.isArray(before) && Array.isArray(after);
      if ((areLists || (isRecord(before) && isRecord(after))) && (origin === undefined || origin.copy === before)) {
        const change = areLists ? this.#ofList(before, after, place) : this.#ofMapping(before, after, place);
        return change && this.#note(change, place, after, origin !== undefined);
      }
      const value = this.#json(after, place);
      return firstDifference(before, after) === undefined ? undefined : this.#written({ value }, after, place);
    }

    #ofList(before, after, parent) {
      const indexOf = (item) => {
        const origin = this.#origins.get(item);
        return origin?.parent?.copy === before ? origin.step : undefined;
      };
      const changed = [];
      const order = matchItems(before, after, indexOf).map((old, step) => {
        if (old < 0) return this.#added({}, after[step], { parent, step });
        const change = this.#change(before[old], after[step], { parent, step });
        if (change !== undefined) changed.push([old, change]);
        return old;
      });
      const { length } = before;
      if (order.length !== length || order.some((old, at) => old !== at))
        return { isList: true, length, changed, order };
      return changed.length > 0 ? { isList: true, length, changed } : undefined;
    }

    #ofMapping(before, after, parent) {
      const [oldKeys, newKeys] = [Object.keys(before), Object.keys(after)];
      const changed = [];
      const compare = (old, step) => {
        const change = this.#change(before[old], after[step], { parent, step });
        if (change !== undefined) changed.push([old, change]);
        return old;
      };
      const add = (key) => this.#added({ key }, after[key], { parent, step: key });
      if (oldKeys.every((key, at) => key === newKeys[at])) {
        for (const key of oldKeys) if (before[key] !== after[key]) compare(key, key);
        const added = newKeys.slice(oldKeys.length).map(add);
        if (added.length > 0) return { isList: false, changed, order: [...oldKeys, ...added] };
        return changed.length > 0 ? { isList: false, changed } : undefined;
      }
      const oldNames = this.#oldNames(before, after);
      const { keys, isReordered } = matchKeys(oldKeys, newKeys, oldNames);
      const order = keys.map(({ name, old }) => (old === undefined ? add(name) : compare(old, name)));
      return { isList: false, changed, order, isReordered, renamed: Array.from(oldNames, (pair) => pair.reverse()) };
    }

    /** A new key was renamed if it has the very value of a key that is gone. */
    #oldNames(before, after) {
      const oldNames = new Map();
      const gone = new Set(Object.keys(before).filter((key) => !Object.hasOwn(after, key)));
      if (gone.size === 0) return oldNames;
      const byValue = Map.groupBy([...gone].reverse(), (key) => signatureOf(before[key]));
      for (const name of Object.keys(after)) {
        if (Object.hasOwn(before, name)) continue;
        const origin = this.#origins.get(after[name]);
        const old = origin?.parent?.copy === before ? origin.step : byValue.get(signatureOf(after[name]))?.pop();
        if (gone.delete(old)) oldNames.set(name, old);
      }
      return oldNames;
    }

    #added(member, value, place) {
      return this.#written({ ...member, value: this.#json(value, place) }, value, place);
    }

    #written(change, value, place) {
      this.#findMoved(value);
      return this.#note(change, place, value);
    }

    #findMoved(value) {
      if (!isObject(value)) return;
      const origin = this.#origins.get(value);
      if (origin !== undefined) this.moved.push({ steps: stepsTo(origin), path: this.#pathTo(origin) });
      else if (Array.isArray(value) || isRecord(value)) for (const item of Object.values(value)) this.#findMoved(item);
    }

    #json(value, place) {
      standIns.refuse?.(value, "YAML.edit");
      if (typeof value === "string" || typeof value === "boolean" || Number.isFinite(value)) return value;
      if (value === undefined || typeof value === "symbol") {
        const removal = typeof place.step === "number" ? "splice" : "delete";
        throw new TypeError(
          `YAML.edit: ${this.#pathTo(place)} is ${typeof value}. Write null, or remove it with ${removal}.`,
        );
      }
      const { text, problem } = encode(value, this.#pathTo(place), Infinity, true);
      if (problem !== undefined) throw new TypeError(`YAML.edit: ${problem}`);
      return decode(text);
    }
  }

  return { Changes, firstDifference };
});
