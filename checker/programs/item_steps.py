"""The steps that write to items, which are checked, and can be undone."""

import json
from collections.abc import Sequence
from random import Random

from checker.programs.items import ITEMS_IN_A_LIST
from checker.programs.program import Step
from checker.programs.steps import StepMaker

AT_ONCE, SEEN_IN_A_LIST, UNSEEN = "at once", "in a list", "unseen"


def _keys(name: str) -> list[str]:
    return [f"{name}Item{number}" for number in range(1, ITEMS_IN_A_LIST + 1)]


def _over_items(random: Random, name: str, what: str, fields: str, sources: Sequence[str]) -> Step:
    keys, source, is_at_once = _keys(name), random.choice(sources), random.random() < 0.3
    items = {
        SEEN_IN_A_LIST: f'(await TOOLS.list_items({{job, of: "{name}"}})).items',
        "one by one": json.dumps(keys),
        UNSEEN: json.dumps([{"key": key} for key in keys]),
    }[source]
    item = "await TOOLS.get_item({job, key: each})" if source == "one by one" else "each"
    pause = random.choice(["", "", " await sleep(5);"])
    update = f"await TOOLS.update_item({{job, key: item.key, id: item.key, {fields}}});"
    body = f"{{ const item = {item};{pause} {update} }}"
    at_once = f"await Promise.all({items}.map(async (each) => {body}));"
    text = at_once if is_at_once else f"for (const each of {items}) {body}"
    reads = [("list_items", name), *(("get_item", key) for key in keys * 2)]
    kind = f"{what}, {source}{f', {AT_ONCE}' * is_at_once}"
    return Step(kind, lambda _: text, keys, reads, dict.fromkeys(keys, "update_item"), has_items=True)


def append_to_items(random: Random, name: str) -> Step:
    return _over_items(random, name, "append to items", 'text: item.text + " agent"', [SEEN_IN_A_LIST, "one by one"])


def reassign_items(random: Random, name: str) -> Step:
    """It makes the same write whatever a person has set, so their edit is a conflict."""
    return _over_items(random, name, "reassign items", 'owner: "bo", saw: item.owner', [SEEN_IN_A_LIST, "one by one"])


def set_items_blindly(random: Random, name: str) -> Step:
    return _over_items(random, name, "set items", 'owner: "bo"', [UNSEEN])


def write_one_item_twice(random: Random, name: str) -> Step:
    key, labels = _keys(name)[0], [f"{name}First", f"{name}Second"]
    first = random.choice([f'owner: "bo", saw: {name}Item.owner', f'text: {name}Item.text + " first"'])
    text = f"""const {name}Item = await TOOLS.get_item({{job, key: "{key}"}});
await TOOLS.update_item({{job, key: "{key}", id: "{labels[0]}", {first}}});
await TOOLS.update_item({{job, key: "{key}", id: "{labels[1]}", text: {name}Item.text + " agent"}});"""
    tools = dict.fromkeys(labels, "update_item")
    return Step("one item twice", lambda _: text, labels, [("get_item", key)] * 4, tools, has_items=True)


def make_item(random: Random, name: str) -> Step:
    text = f'await TOOLS.create_item({{job, id: "{name}", text: "new"}});'
    return Step("make an item", lambda _: text, [name], (), {name: "create_item"}, has_items=True)


OF_ITEMS: Sequence[StepMaker] = (
    append_to_items,
    append_to_items,
    append_to_items,
    reassign_items,
    reassign_items,
    set_items_blindly,
    write_one_item_twice,
    make_item,
)
