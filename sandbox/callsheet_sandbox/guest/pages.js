// A tool's `pages`: an async iterator over the pages that a REST API's `Link` header leads to. Each page is a call.
//
// A request's text is the page's address as JSON, a line break, and the arguments. The first page has no address.
define("pages", () => {
  const { quote } = use("builtins");
  const { newPromise, whenSettled } = use("promises");
  const { request } = use("rounds");
  const strands = use("strands");

  function pages(target, args) {
    const asked = { __proto__: null };
    let address = null;
    let isOver = false;
    let latest; // the promise of the latest page, until it has settled

    function takePage(page) {
      address = page.next;
      isOver = address === null || address in asked; // Some servers link the last page to itself.
      return { value: page.value, done: false };
    }

    function next() {
      if (latest !== undefined) {
        const ask = strands.bound(next);
        return newPromise((resolve) => {
          const goOn = () => resolve(ask());
          whenSettled(latest, goOn, goOn);
        });
      }
      if (isOver) return finished();
      isOver = true; // unless a page comes, and has a link
      if (address !== null) asked[address] = true;
      const encoded = args.problem === undefined ? { __proto__: null, text: `${quote(address)}\n${args.text}` } : args;
      const settled = () => void (latest = undefined);
      latest = request("tool.page", target, encoded, takePage);
      whenSettled(latest, settled, settled);
      return latest;
    }

    const finished = (value) => newPromise((resolve) => resolve({ value, done: true }));

    return {
      next,
      return: (value) => ((isOver = true), finished(value)),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  return { pages };
});
