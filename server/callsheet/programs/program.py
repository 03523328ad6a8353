"""One saved program, as it is stored and as it is listed. Pure."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from callsheet.catalog.shapes import Shape, shape_of
from callsheet.core.text import dumps
from callsheet.programs.header import Header, Schema, read_header, with_description
from callsheet_connectors import clock
from callsheet_sandbox.mentions import library_names

CONNECTOR = "saved"
NAME_RULE = 'a name of up to 64 letters, digits, _ and -, such as "weekly_invoices"'

_NAME = re.compile(r"\w[\w-]{0,63}", re.ASCII)
_INPUTS_AS_A_WHOLE = re.compile(
    r"\binputs\s*[\[),}]|\.\.\.\s*inputs\b|(?:[^}\s]\s*=|\bin|\breturn)\s+inputs\b(?!\??\.)"
)
_MAX_INFERRED_INPUTS = 50


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


@dataclass(frozen=True)
class SavedProgram:
    name: str
    code: str
    inferred_schema: Schema = field(default_factory=dict)  # from the inputs that it was saved with
    ran_read_only: bool = False
    saved_at: float = field(default=0, compare=False)
    file: str | None = field(default=None, compare=False)  # if it is in the folder, where it is there for everyone

    @classmethod
    def from_run(cls, name: str, code: str, inputs_json: str, *, is_read_only: bool) -> "SavedProgram":
        return cls(name, code, _schema_of_inputs(json.loads(inputs_json), code), is_read_only, clock.now())

    @property
    def address(self) -> str:
        return f"{CONNECTOR}.{self.name}"

    @property
    def is_read_only(self) -> bool:
        """As far as is known. Only a read-only run makes sure of it."""
        return self.ran_read_only or self.header.is_read_only

    @cached_property
    def header(self) -> Header:
        return read_header(self.code)

    @cached_property
    def library(self) -> frozenset[str]:
        return library_names(self.code)

    @property
    def input_schema(self) -> Schema:
        return self.header.input_schema or self.inferred_schema or {"type": "object"}

    def may_read(self, name: str) -> bool:
        """Whether the code could use this input. Its schema comes from one example, or from a comment."""
        return name in self.code or _INPUTS_AS_A_WHOLE.search(self.code) is not None

    def described_as(self, description: str) -> "SavedProgram":
        """With one more line of comment at its top. The description must be one line."""
        return replace(self, code=with_description(self.code, description)) if description else self

    def listed(self) -> dict[str, Any]:
        """To policy, the call itself is a read. What the program does is judged call by call."""
        described = {"name": self.name, "description": self.header.description, "inputSchema": self.input_schema}
        return described | {"annotations": {"readOnlyHint": True}}


def encode_program(program: SavedProgram) -> str:
    return dumps(
        {"code": program.code, "inputs": program.inferred_schema, "read": program.ran_read_only, "at": program.saved_at}
    )


def decode_program(name: str, text: str) -> SavedProgram:
    stored = json.loads(text)
    return SavedProgram(name, stored["code"], stored["inputs"], stored["read"], stored["at"])


def _schema_of_inputs(inputs: dict[str, Any], code: str) -> Schema:
    """Types, never values. An input is required if the code uses it, and has nothing to fall back on."""
    names = list(inputs)[:_MAX_INFERRED_INPUTS]
    properties = {name: _loose_schema(shape_of(inputs[name])) for name in names}
    required = [name for name in names if inputs[name] is not None and name in code and not _has_fallback(name, code)]
    return {"type": "object", "properties": properties, "required": required} if names else {}


def _has_fallback(name: str, code: str) -> bool:
    name = re.escape(name)
    return (
        re.search(rf"\b{name}\s*(?:\?|\|\||&&|=[^=>]|[!=]==? *(?:undefined|null))|if \(!?(?:inputs\.)?{name}\)", code)
        is not None
    )


def _loose_schema(shape: Shape) -> Schema:
    """One example says little, so anything that is mixed, empty or null in it allows every value."""
    kinds = [*shape.get("types", ()), *(key for key in ("items", "fields", "forms", "values") if key in shape)]
    match kinds:
        case ["items"]:
            return {"type": "array", "items": _loose_schema(shape["items"])}
        case ["fields"]:
            return {"type": "object", "properties": {name: _loose_schema(s) for name, s in shape["fields"].items()}}
        case ["values"]:
            return {"type": "object"}
        case ["string" | "number" | "boolean" as kind]:
            return {"type": kind}
    return {}
