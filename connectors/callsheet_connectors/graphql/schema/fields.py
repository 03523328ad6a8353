"""The fields of a schema's types, and which of them are selected when a call does not say."""

from typing import Any

from graphql import (
    GraphQLField,
    GraphQLSchema,
    get_named_type,
    get_nullable_type,
    is_abstract_type,
    is_input_object_type,
    is_leaf_type,
    is_list_type,
    is_required_argument,
)

from callsheet_connectors.graphql.conventions import ALIAS_MARK, ITEMS, USER_ERRORS

_MAX_SPELLED_OUT = 16  # of the types that a union or an interface can be
_MAX_NESTED_INPUTS = 3


def is_connection(kind: Any) -> bool:
    fields = getattr(kind, "fields", {})
    info = get_named_type(fields["pageInfo"].type) if "pageInfo" in fields else None
    return "hasNextPage" in getattr(info, "fields", {}) and items_of(kind) is not None


def items_of(kind: Any) -> str | None:
    lists = (name for name in ITEMS if name in kind.fields and is_list_type(get_nullable_type(kind.fields[name].type)))
    return next(lists, None)


def is_payload(kind: Any) -> bool:
    """For what a mutation gives. One with an id is the thing itself."""
    return "id" not in getattr(kind, "fields", {}) or kind.name.endswith(("Payload", "Response", "Result"))


def is_plain(field: GraphQLField) -> bool:
    """Servers refuse some deprecated fields, and with them the whole call."""
    return field.deprecation_reason is None and not any(map(is_required_argument, field.args.values()))


class Fields:
    def __init__(self, schema: GraphQLSchema) -> None:
        self._schema = schema
        self._roots = {schema.query_type, schema.mutation_type, schema.subscription_type}

    def is_root(self, kind: Any) -> bool:
        """A selection that could get back to Query would get around filters and policy."""
        return get_named_type(kind) in self._roots

    def of(self, kind: Any) -> dict[str, Any]:
        return {name: each for name, each in getattr(kind, "fields", {}).items() if not self.is_root(each.type)}

    def members_of(self, kind: Any) -> list[Any]:
        members = self._schema.get_possible_types(kind) if is_abstract_type(kind) else ()
        return [each for each in members if not self.is_root(each)]

    def default(self, kind: Any, *, of_mutation: bool) -> str:
        """Every scalar that needs no argument, through a connection's nodes and a mutation's payload."""
        if not is_connection(kind):
            has_scalars = is_abstract_type(kind) or self._chosen(kind, with_objects=False)
            return self._selection(kind, through_payloads=of_mutation or not has_scalars)
        name = items_of(kind)
        item = get_named_type(kind.fields[name].type)
        node = self.of(item).get("node") if name == "edges" else None
        inner = self._selection(item) if node is None else f"node{self._within(node)}"
        items = f"{name}" if is_leaf_type(item) else f"{name} {{ {inner} }}"
        return " ".join([*self._chosen(kind, with_objects=False), items])

    def for_checks(self, kind: Any) -> str:
        """A reader must show all that its thing's mutations can set, and the default has only the scalars."""
        mutations = self.of(self._schema.mutation_type).items()
        own = (field for name, field in mutations if _plain(kind.name) in _plain(name))
        arguments = [each for field in own for each in field.args.items()]
        inputs = [each for _, argument in arguments for each in self.of(get_named_type(argument.type)).items()]
        objects = self._objects_set(kind, dict([*arguments, *inputs]), _MAX_NESTED_INPUTS)
        return " ".join([self.default(kind, of_mutation=False), *objects]) if objects else ""

    def _objects_set(self, kind: Any, inputs: dict[str, Any], levels: int) -> list[str]:
        """An `assigneeId` sets whose id `assignee` has, and an input `address` sets the fields of `address`."""
        given = {_plain(name): get_named_type(each.type) for name, each in inputs.items()}
        ids, selections = given.keys() - map(_plain, self.of(kind)), []
        for name, field in self.of(kind).items():
            held, own = get_named_type(field.type), _plain(name)
            if not is_plain(field) or is_leaf_type(held) or is_connection(held):
                continue
            if is_input_object_type(given.get(own)) and levels:
                nested = self._objects_set(held, self.of(given[own]), levels - 1)
                selections.append(f"{name} {{ {' '.join([self._selection(held), *nested])} }}")
            elif "id" in self.of(held) and (own in given or ids & {f"{own}id", f"{own.removesuffix('s')}ids"}):
                selections.append(f"{name} {{ id }}")
        return selections

    def verdict(self, kind: Any) -> dict[str, str]:
        """What shows whether a mutation was refused: each selection, by its key in the answer."""
        if not is_abstract_type(kind):
            return {name: f"{name}{self._within(each)}" for name, each in self._error_fields(kind).items()}
        verdict, taken = {"__typename": "__typename"}, dict[str, str]()
        for member in self.members_of(kind):
            errors = [self._keyed(*each, taken, always=True) for each in self._error_fields(member).items()]
            verdict |= {f"on {member.name}": f"... on {member.name} {{ {' '.join(errors)} }}"} if errors else {}
        return verdict

    def _error_fields(self, kind: Any) -> dict[str, GraphQLField]:
        """Shopify deprecates `userErrors` where it has one with a longer name."""
        fields = {n: f for n, f in self.of(kind).items() if not any(map(is_required_argument, f.args.values()))}
        names = [
            n
            for n in fields
            if USER_ERRORS.search(n)
            or (n in ("errors", "error", "success", "ok") and is_payload(kind) and is_plain(fields[n]))
        ]
        has_newer = any(USER_ERRORS.search(name) and is_plain(fields[name]) for name in names)
        return {name: fields[name] for name in names if is_plain(fields[name]) or not has_newer}

    def _selection(self, kind: Any, *, through_payloads: bool = False) -> str:
        taken: dict[str, str] = {}

        def parts(of: Any, but: Any) -> list[str]:
            chosen = self._chosen(of, with_objects=through_payloads and is_payload(of))
            return [self._keyed(name, each, taken) for name, each in chosen.items() if name not in but]

        own, members = parts(kind, ()), self.members_of(kind)
        for member in members if len(members) <= _MAX_SPELLED_OUT else ():
            if more := parts(member, self.of(kind)):
                own.append(f"... on {member.name} {{ {' '.join(more)} }}")
        return " ".join(["__typename"] * (is_abstract_type(kind) or not own) + own)

    def _chosen(self, kind: Any, *, with_objects: bool) -> dict[str, GraphQLField]:
        plain = ((name, each, get_named_type(each.type)) for name, each in self.of(kind).items() if is_plain(each))
        return {n: each for n, each, of in plain if is_leaf_type(of) or (with_objects and not is_connection(of))}

    def _keyed(self, name: str, field: GraphQLField, taken: dict[str, str], *, always: bool = False) -> str:
        """Two members of a union may give one name different types, which a server takes only under an alias."""
        first = taken.setdefault(name, str(field.type))
        alias = f"{name}{ALIAS_MARK}{get_named_type(field.type).name}{_shape_of(field)}: "
        return f"{alias * (always or first != str(field.type))}{name}{self._within(field)}"

    def _within(self, field: GraphQLField) -> str:
        kind = get_named_type(field.type)
        return "" if is_leaf_type(kind) else f" {{ {self._selection(kind)} }}"


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _shape_of(field: GraphQLField) -> str:
    return "".join({"!": "_1", "]": "_2"}.get(char, "") for char in str(field.type))
