"""A listing's types, each decoded when it is first needed. A selection is checked against only those that it reaches.

Building all of a large schema would hold up other runs, and take tens of megabytes.
"""

import difflib
import re
from collections.abc import Mapping

import graphql
import msgspec

from callsheet_connectors.graphql.conventions import TYPE_PREFIX, Outline, RootField, named_in

_ROOT = "CallsheetRoot"
_NO_SUCH_FIELD = re.compile(r"Cannot query field '(\w+)' on type '(\w+)'\.")
_NO_SUCH_ARGUMENT = re.compile(r"Unknown argument '\w+' on field '(\w+)\.(\w+)'")
_MAX_FAULTS = 3
_MAX_NEAREST = 8


class Outlines:
    def __init__(self, definitions: Mapping[str, str]) -> None:
        self._texts = definitions
        self._decoded: dict[str, Outline] = {}

    def of(self, written_type: str) -> Outline:
        """A type that is built in, or not there, counts as a scalar."""
        if (text := self._texts.get(TYPE_PREFIX + (name := named_in(written_type)))) is None:
            return Outline("scalar")
        if name not in self._decoded:
            self._decoded[name] = msgspec.json.decode(text, type=Outline)
        return self._decoded[name]

    def faults_of(self, root: RootField, selection: str) -> list[str]:
        part = self._part(root, set(re.findall(r"\w+", selection)))
        schema = graphql.build_schema(part, assume_valid=True, no_location=True)
        document = graphql.parse(f"{{ {root.name} {{ {selection} }} }}", no_location=True)
        errors = graphql.validate(schema, document, max_errors=_MAX_FAULTS)[:_MAX_FAULTS]
        return [self._with_nearest(error.message[:300]) for error in errors]

    def _with_nearest(self, message: str) -> str:
        if found := _NO_SUCH_ARGUMENT.match(message):
            _, takes = self.of(found[1]).fields.get(found[2], ("", {}))
            return (
                f"{found[0]}. It takes {', '.join(f'{name}: {kind}' for name, kind in takes.items())[:400] or 'none'}."
            )
        if not (found := _NO_SUCH_FIELD.match(message)) or "inline fragment" in message:
            return message
        outline = self.of(found[2])
        nearest = difflib.get_close_matches(found[1], outline.fields, _MAX_NEAREST, cutoff=0)
        advice = f" The nearest that it has: {', '.join(nearest)}." * bool(nearest)
        if outline.is_connection:
            advice += (
                f" An item's fields go inside {'nodes { }' if 'nodes' in outline.fields else 'edges { node { } }'}."
            )
        elif outline.members:
            advice += f" Other fields go inside `... on TYPE {{ }}`, for {', '.join(outline.members[:_MAX_NEAREST])}."
        return f"{found[2]} has no field `{found[1]}`.{advice}"

    def _part(self, root: RootField, words: set[str]) -> str:
        """As SDL. What the selection does not name keeps its name, for suggestions, and leads to no other type."""
        reached: dict[str, Outline] = {}
        pending = [root.type, *sorted(words)]

        def typed(name: str, written: str, *, is_input: bool) -> str:
            if name not in words and not (is_input and written.endswith("!")):
                return "Int"
            pending.append(written)
            return written

        def field(name: str, written: str, arguments: dict[str, str], *, is_input: bool) -> str:
            taken = [f"{n}: {typed(n, each, is_input=True)}" for n, each in arguments.items() if name in words]
            return f"{name}{f'''({' '.join(taken)})''' * bool(taken)}: {typed(name, written, is_input=is_input)}"

        bodies: dict[str, str] = {}
        for name in map(named_in, pending):  # which grows meanwhile
            if name not in reached and TYPE_PREFIX + name in self._texts:
                own = reached[name] = self.of(name)
                parts = [field(n, *each, is_input=own.kind == "input") for n, each in own.fields.items()]
                inner = " ".join(own.members if own.kind == "enum" else parts)
                is_union = own.kind == "union" and own.members
                bodies[name] = f"= {' | '.join(own.members)}" if is_union else f"{{ {inner} }}" * bool(inner)
        interfaces: dict[str, list[str]] = {name: [] for name in reached}
        for name, own in reached.items():
            for member in own.members if own.kind != "enum" else ():
                interfaces.setdefault(member, []).extend([name] * (own.kind == "interface"))
        lines = [f"schema {{ query: {_ROOT} }} type {_ROOT} {{ {root.name}: {root.type} }}"]
        for name, implemented in interfaces.items():
            kind = reached[name].kind if name in reached else "type"
            lines.append(
                f"{kind} {name} {'implements ' * bool(implemented)}{' & '.join(implemented)} {bodies.get(name, '')}"
            )
        return "\n".join(lines)
