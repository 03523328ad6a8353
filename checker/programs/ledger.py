"""The tools of the checker's server, and one job's diary of what they did. The diary is the oracle."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

WRITES = ("put", "store")
_NAMING_ARGUMENT = {"put": "id", "store": "id", "has": "id", "get": "key", "load": "path"}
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
]


def label_of(tool: str, args: Json) -> str:
    """What a call is about. Faults are aimed at it, and the intent counts writes by it."""
    return str(args[_NAMING_ARGUMENT[tool]])


def value_of(key: str) -> str:
    return f"value of {key}"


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
    effects: list[Effect] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # each file's words
    _reads: Counter[str] = field(default_factory=Counter)
    edits: int = 0

    def perform(self, tool: str, args: Json, turn: int) -> Json:
        label = label_of(tool, args)
        if tool in WRITES:
            erased = self._overwrite(args["path"], args["text"]) if tool == "store" else ()
            self.effects.append(Effect(len(self.effects) + 1, turn, tool, args, erased))
            return {"serial": len(self.effects)}
        if tool == "load":
            return {"text": " ".join(self.files.setdefault(label, ["start"]))}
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
