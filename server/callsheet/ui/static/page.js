// Keeps the live parts of a page current. Without it, every page and action still works.

const REFRESH_MS = 1000;
const SECOND_CLICK_MS = 3000;
const LOCAL_TIME = new Intl.DateTimeFormat("en-US", {
  ...{ month: "short", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit" },
  ...{ hourCycle: "h23", timeZoneName: "short" },
});

const { root, login } = document.body.dataset;
const address = new URL(location.href);
if (address.searchParams.has("key")) {
  address.searchParams.delete("key"); // A cookie has taken its place, and it should stay out of the history.
  address.pathname = login + address.pathname.slice(root.length).replace(/^\/~\w+/, "");
  history.replaceState(null, "", address);
}
if (login !== root) localStorage.setItem(`login ${root}`, login); // locked.js leads back here.

function localize(page) {
  for (const time of page.querySelectorAll("time")) time.textContent = LOCAL_TIME.format(new Date(time.dateTime));
  return page;
}

/** The text at an address, or null if Callsheet does not give it, which the page then says. */
export async function fetchText(url) {
  const response = await fetch(url, { headers: { "x-refresh": "1" } }).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  const isSignedOut = response?.status === 401;
  document.getElementById("signed-out").hidden = !isSignedOut;
  document.getElementById("offline").hidden = text !== null || isSignedOut;
  return text;
}

export async function fetchPage(url) {
  const text = await fetchText(url);
  return text === null ? null : localize(new DOMParser().parseFromString(text, "text/html"));
}

/** Repeats a step while the tab is in view. A slow step is repeated less often. */
export function keepDoing(step) {
  async function again() {
    const began = performance.now();
    try {
      if (!document.hidden) await step();
    } finally {
      setTimeout(again, Math.max(REFRESH_MS, 4 * (performance.now() - began)));
    }
  }
  setTimeout(again, REFRESH_MS);
}

const target = (node) => node.getAttribute?.("href") ?? node.getAttribute?.("action");

/** Changes only what differs, so that focus and open folds stay. A link or a form never turns into another. */
function update(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  const isAlike = node.nodeType === Node.ELEMENT_NODE && node.nodeName === fresh.nodeName;
  if (!isAlike || target(node) !== target(fresh)) return node.replaceWith(fresh);
  for (const name of node.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  const [children, freshChildren] = [[...node.childNodes], [...fresh.childNodes]];
  freshChildren.forEach((child, place) => (place < children.length ? update(children[place], child) : node.append(child)));
  for (const extra of children.slice(freshChildren.length)) extra.remove();
}

const isSelecting = () => !getSelection().isCollapsed;

async function refresh() {
  const page = isSelecting() ? null : await fetchPage(address);
  if (!page || isSelecting()) return;
  const focused = target(document.activeElement);
  let isHeld = false;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (!fresh) continue;
    // A row that moved under the pointer would take a click that was meant for another.
    if (part.querySelector("[data-still]:hover")) isHeld ||= !part.isEqualNode(fresh);
    else update(part, fresh);
  }
  document.getElementById("held").hidden = !isHeld;
  if (focused && document.activeElement === document.body)
    [...document.links].find((link) => target(link) === focused)?.focus({ preventScroll: true });
}

// The second click of a double click would abandon the answer to the first.
let submittedAt = -Infinity;
document.addEventListener("submit", (event) => {
  if ((event.submitter?.formMethod || event.target.method) !== "post") return;
  if (event.timeStamp - submittedAt < SECOND_CLICK_MS) event.preventDefault();
  else submittedAt = event.timeStamp;
});
addEventListener("pageshow", () => (submittedAt = -Infinity));

localize(document);
if (document.querySelector("[data-live]")) {
  document.addEventListener("selectionchange", () => (document.getElementById("paused").hidden = !isSelecting()));
  keepDoing(refresh);
}
