// Keeps the live parts of a page current. Without it, every page and action still works.
"use strict";

const REFRESH_MS = 2000;

const address = new URL(location.href);
if (address.searchParams.has("key")) {
  address.searchParams.delete("key"); // A cookie has taken its place, and it should stay out of the history.
  history.replaceState(null, "", address);
}

const identity = (element) => element.getAttribute("href") ?? element.form?.getAttribute("action");

function update(part, fresh) {
  if (!fresh || fresh.isEqualNode(part) || !getSelection().isCollapsed) return;
  const focused = part.contains(document.activeElement) ? identity(document.activeElement) : null;
  part.replaceChildren(...fresh.childNodes);
  if (focused)
    [...part.querySelectorAll("a, button")].find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  if (!document.hidden) {
    const response = await fetch(address).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response?.ok);
    if (response?.ok) {
      const page = new DOMParser().parseFromString(await response.text().catch(() => ""), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

if (document.querySelector("[data-live]")) setTimeout(refresh, REFRESH_MS);
