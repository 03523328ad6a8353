"""The tools of the checker's server, and one job's diary of what they did. The diary is the oracle."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from checker.programs.items import ITEM_READS, ITEM_TOOLS, ITEM_WRITES, Items, Moment

Json = dict[str, Any]

WRITES = ("put", "store", "clear", *ITEM_WRITES)
_NAMING_ARGUMENT = {"put": "id", "store": "id", "clear": "id", "has": "id", "get": "key", "load": "path", "rows": "of"}
_OF_ITEMS = {"get_item": "key", "list_items": "of", "update_item": "id", "create_item": "id", "delete_item": "key"}
READY_KEY = "ready"
GATED = "gated_"  # The writes of a connector whose name begins with this need approval.

TOOLS = [
    {
        "name": name,
        "description": f"The ledger's {name}.",
        "inputSchema": {
            "type": "object",
            "properties": {"job": {"type": "integer"}},
            "required": ["job", argument],
            "additionalProperties": True,
        },
        "annotations": {"readOnlyHint": name not in WRITES},
    }
    for name, argument in _NAMING_ARGUMENT.items()
] + ITEM_TOOLS


def label_of(tool: str, args: Json) -> str:
    """What a call is about. Faults are aimed at it, and the intent counts writes by it."""
    return str(args[(_NAMING_ARGUMENT | _OF_ITEMS)[tool]])


def value_of(key: str) -> str:
    return f"value of {key}"


def rows_after(name: str, changes: Sequence[str]) -> dict[str, int]:
    """Each row's size by its id, once a person has made these changes to the table."""
    rows = {f"{name}{number}": 1 for number in (1, 2, 3)}
    if "add" in changes:
        rows[f"{name}4"] = 1
    if "change" in changes:
        rows[f"{name}2"] = 2
    if "remove" in changes:
        del rows[f"{name}1"]
    return rows


@dataclass(frozen=True, slots=True)
class Effect:
    """A write that happened."""

    serial: int
    turn: int  # the agent's turn in which the call arrived
    tool: str
    args: Json
    erased: tuple[str, ...] = ()  # the person's edits that it overwrote

    @property
    def label(self) -> str:
        return label_of(self.tool, self.args)


@dataclass(slots=True)
class Ledger:
    items: Items = field(default_factory=Items)
    effects: list[Effect] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # each file's words
    _reads: Counter[str] = field(default_factory=Counter)
    edits: int = 0
    table_edits: dict[str, int] = field(default_factory=dict)  # for each table that the program has looked at
    served_rows: dict[str, list[dict[str, int]]] = field(default_factory=dict)  # each table's answers

    def perform(self, tool: str, args: Json, turn: int, arrived: Moment | None = None) -> Json:
        """Raises NoSuchItem."""
        label = label_of(tool, args)
        result = self.items.perform(tool, args, arrived or self.items.now()) if tool in _OF_ITEMS else {}
        if tool in ITEM_READS:
            return result
        if tool in WRITES:
            erased = self._overwrite(args["path"], args["text"]) if tool == "store" else ()
            self.effects.append(Effect(len(self.effects) + 1, turn, tool, args, erased))
            return result or {"serial": len(self.effects)}
        if tool == "load":
            return {"text": " ".join(self.files.setdefault(label, ["start"]))}
        if tool == "rows":
            rows = rows_after(label, args["changes"][: self.table_edits.setdefault(label, 0)])
            self.served_rows.setdefault(label, []).append(rows)
            return {"rows": [{"id": row, "size": size} for row, size in rows.items()]}
        if tool == "has":
            return {"count": sum(effect.label == label for effect in self.effects)}
        self._reads[label] += 1
        is_too_early = label.startswith(READY_KEY) and self._reads[label] == 1
        return {"value": None if is_too_early else value_of(label)}

    def edit_files(self) -> None:
        """A person adds a word to each file that the program has looked at."""
        for words in self.files.values():
            self.edits += 1
            words.append(f"edit{self.edits}")

    def _overwrite(self, path: str, text: str) -> tuple[str, ...]:
        before, self.files[path] = self.files.get(path, []), text.split()
        return tuple(word for word in before if word.startswith("edit") and word not in self.files[path])
