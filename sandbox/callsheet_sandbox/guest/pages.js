// A tool's `pages` and `all`. Each page is a call, and the host says which pages to ask for.
//
// A request's text is `[list, number, isForAll, address]`, a line break, and the arguments. Its answer is
// `{value, turn}`. Of the pages that are asked for together, the last to be answered has the turn:
//
//   kept     [number, path to its items, whether they are Relay's edges, places of the items to leave out]
//   next     [number, address, arguments as JSON], none once the list has ended
//   problem  why the list is not whole, if it is not
define("pages", () => {
  const { newList, quote } = use("builtins");
  const { newPromise, whenSettled } = use("promises");
  const { placeThatCalled } = use("reasons");
  const { request } = use("rounds");
  const strands = use("strands");
  let lastList = 0;

  /** Gives a function that asks for the next pages, and calls back with their values and the turn. */
  function walk(target, args, isForAll, place) {
    const list = ++lastList;
    let next = [[0, null, args.text]];
    return (onTurn, onError) => {
      const values = { __proto__: null };
      let awaited = next.length;
      let turn;
      for (let i = 0; i < next.length; i++) {
        const number = next[i][0];
        const text = `[${list},${number},${isForAll},${quote(next[i][1])}]\n${next[i][2]}`;
        const takePage = (page, errorFrom) => {
          values[number] = page.value;
          if (page.turn === null) return;
          turn = { __proto__: null, ...page.turn };
          if (turn.problem !== undefined) turn.error = errorFrom(turn.problem);
        };
        const onPage = () => --awaited === 0 && ((next = turn.next), onTurn(values, turn));
        const encoded = { __proto__: null, text: args.problem === undefined ? text : "", problem: args.problem, place };
        whenSettled(request("tool.page", target, encoded, takePage), onPage, onError);
      }
    };
  }

  function pages(target, args, place) {
    const askForNext = walk(target, args, false, place);
    let isOver = false;
    let error; // that is thrown once the page before it has been taken
    let latest; // the promise of the latest page, until it has settled

    function step(resolve, reject) {
      const stepAgain = strands.bound(() => step(resolve, reject));
      if (error !== undefined) return (reject(error), (error = undefined));
      if (isOver) return resolve({ value: undefined, done: true });
      isOver = true; // unless a page comes, and leads on
      askForNext((values, turn) => {
        [isOver, error] = [turn.next.length === 0, turn.error];
        if (turn.kept.length === 0) stepAgain();
        else resolve({ value: withoutRepeats(values[turn.kept[0][0]], turn.kept[0]), done: false });
      }, reject);
    }

    function next() {
      const before = latest;
      const own = (latest = newPromise((resolve, reject) => {
        const goOn = strands.bound(() => step(resolve, reject));
        if (before === undefined) goOn();
        else whenSettled(before, goOn, goOn);
      }));
      const settled = () => void (latest = latest === own ? undefined : latest);
      whenSettled(own, settled, settled);
      return own;
    }

    return {
      next,
      return: (value) => ((isOver = true), (error = undefined), newPromise((resolve) => resolve({ value, done: true }))),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  function all(target, args, place) {
    const askForNext = walk(target, args, true, place);
    const items = [];
    return newPromise((resolve, reject) => {
      const step = strands.bound(() =>
        askForNext((values, turn) => {
          if (turn.error !== undefined) return reject(turn.error);
          for (let i = 0; i < turn.kept.length; i++) gather(items, values[turn.kept[i][0]], turn.kept[i]);
          return turn.next.length === 0 ? resolve(items) : step();
        }, reject),
      );
      step();
    });
  }

  function itemsOf(value, path) {
    for (let i = 0; path !== null && i < path.length; i++) value = value?.[path[i]];
    return (path === null ? null : value) ?? newList();
  }

  /** Takes out of a page, in place, the items that an earlier page had. */
  function withoutRepeats(value, { 1: path, 3: repeated }) {
    if (repeated.length === 0) return value;
    const own = itemsOf(value, path);
    let left = 0;
    for (let at = 0; at < own.length; at++) {
      if (left < repeated.length && repeated[left] === at) left++;
      else own[at - left] = own[at];
    }
    own.length -= left;
    return value;
  }

  function gather(items, value, kept) {
    const { 1: path, 2: areEdges } = kept;
    const own = itemsOf(withoutRepeats(value, kept), path);
    for (let at = 0; at < own.length; at++) items[items.length] = areEdges ? own[at].node : own[at];
  }

  const from = (make) => (target, args, callee) => make(target, args, placeThatCalled(callee));
  return { all: from(all), pages: from(pages) };
});
