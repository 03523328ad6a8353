// The strikes of one change list. They are remembered for its chain, so they outlast a reload and the agent's resume.
// Callsheet says what each takes with it, by the rule that the decision will follow.

const REMEMBERED_MS = 2 * 86_400_000;
const NAMED_FOLLOWERS = 12;
const PREFIX = "strikes ";

const grouped = (count) => count.toLocaleString("en-US");
export const counted = (count) => `${grouped(count)} call${count === 1 ? "" : "s"}`;
const placeOf = (run) => PREFIX + run.split("_", 2).join("_");
const keyOf = (box) => `${box.value} ${box.dataset.digest ?? ""}`;

/** The row under a call's own, for what is said about it. */
export const remarksOf = (row) => (row.nextElementSibling?.classList.contains("remarks") ? row.nextElementSibling : null);

function remark(box, text) {
  const row = box.closest("tr");
  if (!remarksOf(row)) {
    const added = Object.assign(row.parentNode.insertRow(row.sectionRowIndex + 1), { className: "remarks", hidden: row.hidden });
    added.insertCell().colSpan = row.cells.length;
  }
  remarksOf(row).cells[0].append(Object.assign(document.createElement("p"), { className: "why-struck", textContent: text }));
}

export class Strikes {
  #form;
  #place;
  #boxes; // by id
  #own; // the boxes that the person has struck
  #kept; // those that would follow, and that the person has kept
  #followers = [];
  #lookups = 0;

  constructor(form, run) {
    const boxes = [...form.querySelectorAll("[name=strike]")];
    const stored = JSON.parse(localStorage.getItem((this.#place = placeOf(run)))) ?? { own: [], kept: [] };
    const [own, kept] = [new Set(stored.own), new Set(stored.kept)];
    const seen = new Set([...form.querySelectorAll("[name=follower]")].map((each) => each.value));
    this.#form = form;
    this.#boxes = new Map(boxes.map((box) => [Number(box.value), box]));
    this.#own = new Set(boxes.filter((box) => own.has(keyOf(box)) || (box.checked && !("follows" in box.dataset))));
    this.#kept = new Set(boxes.filter((box) => kept.has(keyOf(box)) || (seen.has(box.value) && !box.checked)));
    const gone = own.size - boxes.filter((box) => own.has(keyOf(box))).length;
    const text = `${counted(gone)} that you had struck ${gone === 1 ? "is" : "are"} no longer listed. Look for a new call in its place.`;
    if (gone) Object.assign(form.querySelector(".remembered"), { hidden: false, textContent: text });
    form.addEventListener("change", ({ target }) => target.name === "strike" && this.set([target], target.checked));
    if (this.#own.size) this.#update();
  }

  set(boxes, isStruck) {
    const following = new Set(this.#followers.map(({ id }) => this.#boxes.get(id)));
    for (const box of boxes) {
      if (isStruck) this.#own.add(box);
      else this.#own.delete(box);
      if (!isStruck && following.has(box) && !box.disabled) this.#kept.add(box);
      else this.#kept.delete(box);
    }
    const [own, kept] = [this.#own, this.#kept].map((each) => [...each].map(keyOf));
    localStorage.setItem(this.#place, JSON.stringify({ own, kept, at: Date.now() }));
    this.#update();
  }

  /** If the lookup fails or is late, the decision itself shows the followers before it counts. */
  async #update() {
    const lookup = ++this.#lookups;
    const isUndisputed = ({ id }) => !this.#kept.has(this.#boxes.get(id)) && !this.#own.has(this.#boxes.get(id));
    this.#show(this.#own.size ? this.#followers.filter(isUndisputed) : []);
    if (!this.#own.size) return;
    const fields = [["token", this.#form.elements.token.value]];
    for (const box of this.#own) fields.push(["strike", box.value]);
    for (const box of this.#kept) fields.push(["keep", box.value]);
    const asking = fetch(new URL("followers", this.#form.action), { method: "POST", body: new URLSearchParams(fields) });
    const found = await asking.then((response) => (response.ok ? response.json() : null)).catch(() => null);
    if (found && lookup === this.#lookups && !this.#form.closest(".is-gone")) this.#show(found);
  }

  #show(followers) {
    const form = this.#form;
    this.#followers = followers;
    const byBox = new Map(followers.map((each) => [this.#boxes.get(each.id), each]));
    for (const old of form.querySelectorAll(".why-struck, [name=follower]")) old.remove();
    for (const cell of form.querySelectorAll(".remarks td:empty")) cell.parentNode.remove();
    for (const box of this.#boxes.values()) {
      box.checked = this.#own.has(box) || byBox.has(box);
      box.disabled = byBox.get(box)?.canKeep === false;
      box.closest("tr").classList.toggle("struck", box.checked);
    }
    for (const { value } of [...byBox.keys(), ...this.#kept])
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name: "follower", value }));
    this.#explain(followers);
    this.#count();
  }

  #explain(followers) {
    const [rootOf, takenBy] = [new Map(), new Map()];
    for (const { id, leader, text, canKeep } of followers) {
      const root = rootOf.get(leader) ?? leader;
      rootOf.set(id, root);
      (takenBy.get(root) ?? takenBy.set(root, []).get(root)).push(id);
      remark(this.#boxes.get(id), canKeep ? `${text} Clear its box to keep it.` : text);
    }
    for (const [root, ids] of takenBy) {
      const more = ids.length > NAMED_FOLLOWERS ? ` and ${grouped(ids.length - NAMED_FOLLOWERS)} more` : "";
      remark(this.#boxes.get(root), `This also strikes call${ids.length > 1 ? "s" : ""} ${ids.slice(0, NAMED_FOLLOWERS).join(", ")}${more}.`);
    }
  }

  #count() {
    const gated = [...this.#boxes.values()].filter((box) => "gated" in box.dataset);
    const kept = gated.filter((box) => !box.checked).length;
    const button = this.#form.querySelector(".approve");
    button.dataset.whole ??= button.textContent;
    button.textContent = kept < gated.length ? `Approve ${grouped(kept)} of ${grouped(gated.length)}` : button.dataset.whole;
  }
}

const decided = document.querySelector("[data-decided]")?.dataset.decided;
for (const place of Object.keys(localStorage).filter((each) => each.startsWith(PREFIX))) {
  const isOld = Date.now() - JSON.parse(localStorage.getItem(place)).at > REMEMBERED_MS;
  if (isOld || (decided && place === placeOf(decided))) localStorage.removeItem(place);
}
