// Describes what a program did to YAML documents, for worker/parsers/yaml_editor.py.
//
// A change has an `id`, and either the new `value`, or these for a mapping or a list that is still one:
//   changed      pairs of an old key or index and its change
//   order        if members came, went or moved: the old keys or indexes that stay, and `{key, value}` for new members
//   renamed      pairs of an old key and its new name
//   isReordered  whether the program put the old keys in another order
// `dropsTag` is an old tag that must go. yaml_marking.js describes the placeholders that a `value` may hold.
define("yaml_changes", () => {
  const { decode, encode, standIns } = use("json");
  const { isObject, isRecord, matchItems, matchKeys, signatureOf } = use("matching");
  const { unlent } = use("loan");
  const { Marking } = use("yaml_marking");
  const { stepsTo } = use("yaml_marks");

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
    const wanted = plain(unlent(given));
    if (!isObject(parsed) || !isObject(wanted)) {
      if (!isNumeric(parsed) || !isNumeric(wanted)) return parsed === (wanted ?? null) ? undefined : [];
      // The parser gives a BigInt for an integer past 2^53.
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

  class Changes {
    /** The objects that left their place for another parent, and so are written anew. */
    moved = [];
    marking;
    #origins;
    #options;
    #made = []; // by id: a change, its place in the new value, and what is wanted there
    #pathOf;

    constructor(text, origins, options, pathOf) {
      [this.#origins, this.#options, this.#pathOf] = [origins, options, pathOf];
      this.marking = new Marking(text, origins, options, (place) => this.#pathTo(place));
    }

    /** Pairs of a document's index and its change. */
    of(documents) {
      return documents.flatMap((document, step) => {
        const change = this.#change(this.#origins.before[step], document, { step }, { step });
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
      if (!this.marking.isPlaceholder(change.value)) {
        const replaced = change.dropsTag ? { tag: change.dropsTag } : undefined;
        change.value = this.marking.marked(this.#json(wanted, place), wanted, place, { replaced });
      }
      change.isInsisted = true;
      return true;
    }

    #pathTo(place) {
      return this.#pathOf(stepsTo(place));
    }

    #note(change, place, wanted, isInPlace = false) {
      change.id = this.#made.push({ change, place, wanted, isInPlace }) - 1;
      return change;
    }

    #change(before, given, place, oldPlace) {
      const after = unlent(given);
      if (Object.is(before, after)) return undefined;
      const origin = this.#origins.of(after);
      const areLists = Array.isArray(before) && Array.isArray(after);
      if ((areLists || (isRecord(before) && isRecord(after))) && (origin === undefined || origin.copy === before)) {
        const tag = origin === undefined ? this.marking.tagAt(oldPlace) : undefined;
        if (
          tag === undefined ||
          firstDifference(before, after) === undefined ||
          this.marking.keepsTag(tag, before, after, place)
        ) {
          const change = areLists ? this.#ofList(before, after, place) : this.#ofMapping(before, after, place);
          return change && this.#note(change, place, after, origin !== undefined);
        }
      }
      const json = this.#json(after, place);
      const isEqual = firstDifference(before, after) === undefined;
      if (isEqual && (origin === undefined || this.marking.haveSameMarks(origin, oldPlace))) return undefined;
      const tag = this.marking.tagAt(oldPlace);
      const value = this.marking.marked(json, after, place, { replaced: { tag } });
      // An object that was given, or a copy that has a mark, brings its own tag or the lack of one.
      const bringsItsOwn = origin !== undefined || this.marking.isPlaceholder(value);
      const dropsTag = tag !== undefined && (bringsItsOwn || !this.marking.keepsTag(tag, before, json, place));
      return this.#written(dropsTag ? { value, dropsTag: tag } : { value }, after, place);
    }

    /** Whether an item may take over the text of an old one, with its comment, or has only come in its stead. */
    #mayPair(list, old, item, after) {
      const before = list.copy[old];
      if (isObject(before) && this.#origins.isVersionOf(before, item)) return true;
      if (list.added?.has(unlent(item))) return false;
      if (after === list.object && !list.hasRemovals) return true;
      if (isObject(before)) return false;
      // A tagged item may have been changed and not replaced, and the match makes the program say which.
      const isInDoubt = this.#options.tags !== "drop" && this.marking.tagAt({ parent: list, step: old }) !== undefined;
      return isInDoubt || (!list.hasRemovals && this.#origins.wasRead(list, old));
    }

    #changeOfItem(list, old, item, place) {
      const [before, oldPlace] = [list.copy[old], { parent: list, step: old }];
      const isNewObject = isObject(before) && isObject(item) && this.#origins.of(item) === undefined;
      const isUnrelated = isNewObject && !this.#origins.isVersionOf(before, item) && !this.marking.tagAt(oldPlace);
      return isUnrelated ? this.#added({}, item, place) : this.#change(before, item, place, oldPlace);
    }

    #ofList(before, after, parent) {
      const list = this.#origins.ofCopy(before);
      const indexOf = (item) => {
        const origin = this.#origins.of(item);
        return origin?.parent === list ? origin.step : undefined;
      };
      const mayPair = (old, item) => this.#mayPair(list, old, item, after);
      const changed = [];
      const order = matchItems(before, after, indexOf, mayPair).map((old, step) => {
        if (old < 0) return this.#added({}, after[step], { parent, step }, after);
        const change = this.#changeOfItem(list, old, after[step], { parent, step });
        if (change !== undefined) changed.push([old, change]);
        return old;
      });
      const { length } = before;
      const kept = order.filter((old) => typeof old === "number");
      if (kept.length < length || kept.some((old, at) => old !== at)) this.marking.refuseTwins(list);
      if (order.length !== length || order.some((old, at) => old !== at))
        return { isList: true, length, changed, order };
      return changed.length > 0 ? { isList: true, length, changed } : undefined;
    }

    #ofMapping(before, after, parent) {
      const [oldKeys, newKeys] = [Object.keys(before), Object.keys(after)];
      const changed = [];
      const mapping = this.#origins.ofCopy(before);
      const compare = (old, step) => {
        const change = this.#change(before[old], after[step], { parent, step }, { parent: mapping, step: old });
        if (change !== undefined) changed.push([old, change]);
        return old;
      };
      const add = (key) => this.#added({ key }, after[key], { parent, step: key }, after);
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

    /** A new key was renamed if it has the very value that was read from a key that is gone. */
    #oldNames(before, after) {
      const oldNames = new Map();
      const gone = new Set(Object.keys(before).filter((key) => !Object.hasOwn(after, key)));
      if (gone.size === 0) return oldNames;
      const wasRead = (key) => this.#origins.wasRead(this.#origins.ofCopy(before), key);
      const byValue = Map.groupBy([...gone].filter(wasRead).reverse(), (key) => signatureOf(before[key]));
      for (const name of Object.keys(after)) {
        if (Object.hasOwn(before, name)) continue;
        const origin = this.#origins.of(after[name]);
        const old = origin?.parent?.copy === before ? origin.step : byValue.get(signatureOf(after[name]))?.pop();
        if (gone.delete(old)) oldNames.set(name, old);
      }
      return oldNames;
    }

    #added(member, value, place, holder) {
      const marked = this.marking.marked(this.#json(value, place), value, place, { holder });
      return this.#written({ ...member, value: marked }, value, place);
    }

    #written(change, value, place) {
      this.#findMoved(value);
      return this.#note(change, place, value);
    }

    #findMoved(value) {
      if (!isObject(value)) return;
      const origin = this.#origins.of(value);
      if (origin === undefined) {
        if (Array.isArray(value) || isRecord(value)) for (const item of Object.values(value)) this.#findMoved(item);
      } else if (!this.#origins.isStillInPlace(origin)) {
        this.moved.push({ steps: stepsTo(origin), path: this.#pathTo(origin) });
      }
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
