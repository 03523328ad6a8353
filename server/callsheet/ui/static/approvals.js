// Keeps the requests on a page current. Nothing here moves what is on the screen: a request that is gone keeps its
// place with its buttons switched off, and a new one is added at the end.

import { setUpFinder, setUpKeys } from "./finder.js";
import { fetchPage, fetchText, keepDoing } from "./page.js";
import { Strikes } from "./strikes.js";

const ADDED_AT_ONCE = 50;
const APPROVALS = new URL("../approvals", import.meta.url);
const LINK = '#nav a[href$="/approvals"]';

const openRequests = () => [...document.querySelectorAll(".request:not(.is-gone)")];

function setUp(request) {
  const form = request.querySelector(".decision");
  if (!form) return;
  const strikes = new Strikes(form, request.dataset.run);
  setUpKeys(form);
  const finder = form.querySelector("#finder");
  if (finder) setUpFinder(finder, form, strikes);
}

async function markIfGone(request) {
  const { run, shown } = request.dataset;
  const gone = JSON.parse(await fetchText(`${APPROVALS}/${run}/standing?${new URLSearchParams({ shown })}`));
  if (!gone) return;
  if (request.querySelector(".gone a")?.getAttribute("href") === gone.link) return;
  request.classList.add("is-gone");
  for (const control of request.querySelectorAll("form button, form input:not([type=search])")) control.disabled = true;
  const link = Object.assign(document.createElement("a"), { href: gone.link, textContent: gone.label });
  request.querySelector(".gone").replaceChildren(Object.assign(document.createElement("span"), { textContent: gone.text }), link);
}

async function addRequests(list, runs) {
  const page = await fetchPage(`${APPROVALS}?${new URLSearchParams(runs.map((run) => ["only", run]))}`);
  const requests = page ? [...page.querySelectorAll(".request")] : [];
  if (requests.length) list.querySelector(".empty")?.remove();
  list.append(...requests);
  requests.forEach(setUp);
  if (page) document.querySelector(LINK).replaceChildren(...page.querySelector(LINK).childNodes);
}

async function compareWithStore() {
  const text = await fetchText(`${APPROVALS}.json`);
  if (text === null) return;
  const undecided = new Map(Object.entries(JSON.parse(text)));
  // A plan of which policy asks nothing is not listed, and can be decided all the same.
  const unlisted = openRequests().filter(({ dataset }) => undecided.get(dataset.run) !== dataset.shown);
  const outOfDate = [...document.querySelectorAll(".review.is-gone")]; // Its chain may yet get a new request.
  await Promise.all([...unlisted, ...outOfDate].map(markIfGone));
  const list = document.getElementById("requests");
  const present = new Set(openRequests().map((request) => request.dataset.run));
  const lacking = [...undecided.keys()].filter((run) => !present.has(run));
  if (list && lacking.length) await addRequests(list, lacking.slice(0, ADDED_AT_ONCE));
  const count = document.querySelector(`${LINK} .count`);
  if (count) count.firstChild.textContent = undecided.size;
}

openRequests().forEach(setUp);
keepDoing(compareWithStore);
