"""Every saved program of one config, whoever has it, as the operator sees them."""

from msgspec import Struct

from callsheet.catalog.signatures import signature
from callsheet.catalog.tool import Tool
from callsheet.programs import stored
from callsheet.programs.folder import Contents
from callsheet.programs.program import CONNECTOR, SavedProgram
from callsheet.store.base import Store


class Owned(Struct, frozen=True):
    caller: str | None  # None for a program of the folder
    program: SavedProgram
    is_hidden: bool = False  # by a program of the folder that has the same name

    @property
    def signature(self) -> str:
        return signature(Tool.from_listing(CONNECTOR, self.program.listed()), None)


async def all_programs(store: Store, scope: str, folder: Contents, only_of: str | None = None) -> list[Owned]:
    """The folder's first. Raises StoreError."""
    found = [Owned(None, program) for program in folder.programs.values()]
    for caller in await stored.callers(store) if only_of is None else [only_of]:
        own = await stored.programs_of(store, caller, scope)
        found += [Owned(caller, program, name in folder.programs) for name, program in own.items()]
    return found
