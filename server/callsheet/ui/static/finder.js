// Getting about in a long change list: finding calls by their text, and moving between them with the arrow keys.

import { counted, remarksOf } from "./strikes.js";

const STOPS = "[name=strike], summary";
const callRows = (form) => [...form.querySelectorAll(".changes tbody tr:not(.remarks)")];

/** A call's own number is no part of its text, since it would be taken for a value. */
function textOf(row) {
  const group = row.closest(".group");
  const parts = [group.querySelector(":scope > h3 code"), group.querySelector(":scope > .shared dl")];
  parts.push(...[...row.cells].filter((cell) => !cell.matches(".id, .strike")));
  return parts.map((part) => part?.textContent ?? "").join(" ").replace(/\s+/g, " ");
}

/** Whole words and whole numbers only, so that 150 finds neither 1503 nor 150.5. */
function matcherOf(query) {
  const [, number] = query.match(/^#(\d+)$/) ?? [];
  if (number) return ({ box }) => box.value === number;
  const [, mark] = query.match(/^is:(new|odd|struck)$/) ?? [];
  if (mark) return ({ row }) => row.classList.contains(mark);
  const literal = query.replace(/\*$/, "").replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, " ");
  const word = String.raw`[\p{L}\p{N}_]`;
  const spaced = String.raw`(?![\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])${word}`;
  const start = new RegExp(`^${spaced}`, "u").test(query) ? String.raw`(?<!${word}|\d[.,](?=\d))` : "";
  const end = new RegExp(`${spaced}$`, "u").test(query) ? String.raw`(?!${word}|(?<=\d)[.,]\d)` : "";
  const pattern = new RegExp(start + literal + end, "iu");
  return ({ text }) => pattern.test(text);
}

export function setUpFinder(finder, form, strikes) {
  const input = finder.querySelector("input");
  let calls = null;
  const allCalls = () => (calls ??= callRows(form).map((row) => ({ row, text: textOf(row), box: row.querySelector("[name=strike]") })));
  input.addEventListener("input", () => {
    const query = input.value.trim();
    const matches = matcherOf(query);
    form.classList.toggle("is-filtered", query !== "");
    for (const call of allCalls()) for (const row of [call.row, remarksOf(call.row)]) if (row) row.hidden = !matches(call);
    const shown = allCalls().filter(({ row }) => !row.hidden);
    finder.querySelector("p").textContent = query ? `${counted(shown.length)} shown. Approve also covers the others.` : "";
    if (shown.length) makeCurrent(form, shown[0].row);
  });
  for (const button of finder.querySelectorAll("button"))
    button.addEventListener("click", () => {
      const boxes = allCalls().filter(({ row }) => !row.hidden).map(({ box }) => box);
      strikes.set(boxes, button.value === "strike");
    });
}

/** Tab stops at one call only, so the buttons are a few keys away however long the list is. */
function makeCurrent(form, row) {
  for (const stop of form.querySelectorAll('.changes [tabindex="0"]')) stop.tabIndex = -1;
  for (const stop of row.querySelectorAll(STOPS)) stop.tabIndex = 0;
}

export function setUpKeys(form) {
  const rows = callRows(form);
  for (const stop of form.querySelectorAll(`.changes :is(${STOPS})`)) stop.tabIndex = -1;
  if (rows.length) makeCurrent(form, rows[0]);
  form.addEventListener("focusin", ({ target }) => target.matches(STOPS) && target.closest("tr") && makeCurrent(form, target.closest("tr")));
  form.addEventListener("keydown", (event) => {
    if (event.target.name !== "strike") return;
    const boxes = [...form.querySelectorAll("tr:not([hidden]) [name=strike]:enabled")];
    const place = boxes.indexOf(event.target);
    const to = { ArrowDown: place + 1, ArrowUp: place - 1, Home: 0, End: boxes.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    boxes[to]?.focus();
  });
}
