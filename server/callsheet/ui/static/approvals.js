// Helps a person through a change list. Nothing here moves what is on the screen: a request that is gone keeps its
// place with its buttons switched off, and a new one is added at the end.

import { fetchPage, fetchText, keepDoing } from "./page.js";

const ADDED_AT_ONCE = 50;
const APPROVALS = new URL("../approvals", import.meta.url);
const LINK = '#nav a[href$="/approvals"]';

const grouped = (count) => count.toLocaleString("en-US");
const counted = (count) => `${grouped(count)} call${count === 1 ? "" : "s"}`;
const openRequests = () => [...document.querySelectorAll(".request:not(.is-gone)")];

function showCount(form) {
  const gated = form.querySelectorAll("[data-gated]").length;
  const kept = form.querySelectorAll("[data-gated]:not(:checked)").length;
  const button = form.querySelector(".approve");
  button.dataset.whole ??= button.textContent;
  button.textContent = kept < gated ? `Approve ${grouped(kept)} of ${grouped(gated)}` : button.dataset.whole;
}

function setStruck(box, isStruck) {
  box.checked = isStruck;
  box.closest("tr").classList.toggle("struck", isStruck);
}

function markGone(request, why) {
  request.classList.add("is-gone");
  for (const control of request.querySelectorAll("form button, form input, #finder button")) control.disabled = true;
  request.querySelector(".gone").textContent = why;
}

async function addRequests(list, runs) {
  const page = await fetchPage(`${APPROVALS}?${new URLSearchParams(runs.map((run) => ["only", run]))}`);
  const requests = page ? [...page.querySelectorAll(".request")] : [];
  if (requests.length) list.querySelector(".empty")?.remove();
  list.append(...requests);
  if (page) document.querySelector(LINK).replaceChildren(...page.querySelector(LINK).childNodes);
}

async function compareWithStore() {
  const text = await fetchText(`${APPROVALS}.json`);
  if (text === null) return;
  const undecided = new Map(Object.entries(JSON.parse(text)));
  for (const request of openRequests()) {
    const shown = undecided.get(request.dataset.run);
    if (shown === undefined) markGone(request, "No longer waiting: it was decided elsewhere, resumed, or has lapsed.");
    else if (shown && shown !== request.dataset.shown) markGone(request, "Its calls have changed. See Approvals for the new ones.");
  }
  const list = document.getElementById("requests");
  const present = new Set(openRequests().map((request) => request.dataset.run));
  const lacking = [...undecided.keys()].filter((run) => !present.has(run));
  if (list && lacking.length) await addRequests(list, lacking.slice(0, ADDED_AT_ONCE));
  const count = document.querySelector(`${LINK} .count`);
  if (count) count.firstChild.textContent = undecided.size;
}

function setUpFinder(finder, form) {
  const box = finder.querySelector("input");
  const rows = [...form.querySelectorAll(".changes tbody tr")].map((row) => {
    const tool = row.closest(".group").querySelector("h3 code").textContent;
    return { row, text: `${tool} ${row.textContent}`.toLowerCase(), strike: row.querySelector("[name=strike]") };
  });
  box.addEventListener("input", () => {
    const wanted = box.value.trim().toLowerCase();
    for (const { row, text } of rows) row.hidden = !text.includes(wanted);
    const shown = rows.filter(({ row }) => !row.hidden).length;
    finder.querySelector("p").textContent = wanted ? `${counted(shown)} shown. Approve also covers the others.` : "";
  });
  for (const button of finder.querySelectorAll("button"))
    button.addEventListener("click", () => {
      for (const { row, strike } of rows) if (!row.hidden) setStruck(strike, button.value === "strike");
      showCount(form);
    });
}

document.addEventListener("change", ({ target }) => {
  if (target.name !== "strike") return;
  setStruck(target, target.checked);
  showCount(target.form);
});
for (const form of document.querySelectorAll(".decision")) showCount(form);
const finder = document.getElementById("finder");
if (finder) setUpFinder(finder, document.querySelector(".decision"));
keepDoing(compareWithStore);
