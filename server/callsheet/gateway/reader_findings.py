"""What `doctor` has to say of which writes are checked."""

import json
from collections.abc import Iterator

from msgspec import Struct, field

from callsheet.core.policy import Policy
from callsheet.directory.directory import Directory
from callsheet.rules.readers import Pairing
from callsheet_connectors.spec import NamedReader


class Readers(Struct, frozen=True):
    """Of one connector's writes, by their names."""

    connector: str
    pairs: dict[str, str]  # with the reader
    made: dict[str, str]  # with the delete that takes back what it makes
    unchecked: list[str]
    line_to_paste: str | None = field(default=None, name="paste")  # for the writes where a read looks right


def readers_of(directory: Directory, policy: Policy) -> Iterator[tuple[Readers, list[str]]]:
    """For each connector that has writes, with the warnings about its entry."""
    for name, connector in directory.connectors.items():
        tools, named = directory.catalog.tools_of(name), connector.spec.readers
        pairing = Pairing(tools, named, policy.may_read_unasked)
        writes = [tool for tool in tools if not policy.is_read(tool) and policy.verdict(tool) != "deny"]
        paired = {tool.name: pair for tool in writes if (pair := pairing.of(tool)) is not None}
        deletes = {n: pairing.deleter_of(pair.reader) for n, pair in paired.items() if pair.action == "make"}
        unchecked = [tool for tool in writes if tool.name not in paired]
        undecided = [] if named is False else [tool for tool in unchecked if tool.name not in named]
        likely = {tool.name: pair.reader.name for tool in undecided if (pair := pairing.likely_reader_of(tool))}
        found = Readers(
            name,
            {write: pair.reader.name for write, pair in paired.items() if pair.action != "make"},
            {write: delete[0].name for write, delete in deletes.items() if delete is not None},
            [tool.name for tool in unchecked],
            f'"readers": {json.dumps(likely)}' if likely else None,
        )
        faults = (_fault_of(write, reader, pairing, policy) for write, reader in (named or {}).items())
        if connector.listing is not None and (writes or named):
            yield found, [f"`readers` of {name}: {fault}" for fault in faults if fault]


def _fault_of(name: str, named: NamedReader | None, pairing: Pairing, policy: Policy) -> str:
    if (write := pairing.tools.exact.get(name)) is None:
        return f'there is no tool "{name}".'
    if named is None:
        return ""
    if (reader := pairing.tools.get(named.tool)) is None:
        return f'there is no tool "{named.tool}", so {name} goes unchecked.'
    if not policy.may_read_unasked(reader):
        return f"{named.tool} is not a read that policy allows unasked, so {name} goes unchecked."
    if pairing.of(write) is None:
        return f'{named.tool} needs an argument that {name} lacks. Say which it is in "args", or {name} goes unchecked.'
    strangers = write.listed_names.strangers_in({own.partition(".")[0]: None for own in named.args.values()})
    return f'{name} has no argument "{strangers[0]}", so it goes unchecked.' if strangers else ""
