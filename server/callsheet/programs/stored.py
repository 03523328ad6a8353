"""The programs that callers have saved. Each caller has one document, which never expires.

Every function may raise StoreError.
"""

import hashlib

from callsheet.core.text import dumps
from callsheet.programs.program import SavedProgram, decode_program, encode_program, is_name
from callsheet.store.base import Change, Store
from callsheet_connectors import clock

MAX_PROGRAMS = 200
MAX_LENGTH = 4 * 2**20  # of all of one caller's programs

_PREFIX = "program:"
_MAX_CALLERS_LISTED = 1_000


class NotSaved(Exception):
    """The message says why, and what to do."""


async def version_of(store: Store, caller: str) -> str | None:
    """It changes whenever the caller's programs do."""
    return await store.get("program", _key(caller), "version")


async def programs_of(store: Store, caller: str) -> dict[str, SavedProgram]:
    fields = await store.read("program", _key(caller))
    texts = {name.removeprefix(_PREFIX): text for name, text in fields.items() if name.startswith(_PREFIX)}
    return {name: decode_program(name, texts[name]) for name in sorted(texts)}


async def callers(store: Store) -> list[str]:
    return sorted(caller for _, caller in await store.newest("program", "caller", _MAX_CALLERS_LISTED))


async def put(store: Store, caller: str, program: SavedProgram, *, may_replace: bool) -> bool:
    """Gives False if the name is taken, and may not be replaced. Raises NotSaved."""
    others = [each for name, each in (await programs_of(store, caller)).items() if name != program.name]
    if len(others) >= MAX_PROGRAMS or sum(len(each.code) for each in (*others, program)) > MAX_LENGTH:
        raise NotSaved(
            f"A caller can keep {MAX_PROGRAMS} programs, of {MAX_LENGTH // 2**20} MB in all. Replace one, or have the "
            "person remove some with `callsheet programs remove`."
        )
    field = _PREFIX + program.name
    return await store.commit([_change(caller, field, encode_program(program), {} if may_replace else {field: None})])


async def remove(store: Store, caller: str, name: str) -> bool:
    """Gives whether there was one."""
    if not is_name(name) or await store.get("program", _key(caller), _PREFIX + name) is None:
        return False
    return await store.commit([_change(caller, _PREFIX + name, None, {})])


def _change(caller: str, field: str, text: str | None, expect: dict[str, str | None]) -> Change:
    fields = {"caller": caller, "version": clock.new_id(8), field: text}
    return Change("program", _key(caller), fields, None, expect=expect)


def _key(caller: str) -> str:
    return hashlib.blake2b(dumps(caller).encode(), digest_size=16).hexdigest()
