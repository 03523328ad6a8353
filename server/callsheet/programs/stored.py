"""The programs that callers have saved. A caller has one document in each config's scope, which never expires.

A document with no scope lies under them all. A scope's own program of the same name hides one of those, and so does
an empty text, which is how one is removed without taking it from the other configs.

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


async def version_of(store: Store, caller: str, scope: str) -> str:
    """It changes whenever the caller's programs do, and is empty if there never were any."""
    return "".join([await store.get("program", key, "version") or "" for key in _keys(caller, scope)])


async def programs_of(store: Store, caller: str, scope: str) -> dict[str, SavedProgram]:
    fields = {name: text for key in _keys(caller, scope) for name, text in (await store.read("program", key)).items()}
    texts = {name.removeprefix(_PREFIX): text for name, text in fields.items() if name.startswith(_PREFIX) and text}
    return {name: decode_program(name, texts[name]) for name in sorted(texts)}


async def callers(store: Store) -> list[str]:
    return sorted({caller for _, caller in await store.newest("program", "caller", _MAX_CALLERS_LISTED)})


async def put(store: Store, caller: str, scope: str, program: SavedProgram, *, may_replace: bool) -> bool:
    """Gives False if the name is taken, and may not be replaced. Raises NotSaved."""
    field, key = _PREFIX + program.name, _keys(caller, scope)[-1]
    own, present = await store.get("program", key, field), await programs_of(store, caller, scope)
    others = [each for name, each in present.items() if name != program.name]
    if len(others) >= MAX_PROGRAMS or sum(len(each.code) for each in (*others, program)) > MAX_LENGTH:
        raise NotSaved(
            f"A caller can keep {MAX_PROGRAMS} programs, of {MAX_LENGTH // 2**20} MB in all. Replace one, or have the "
            "person remove some with `callsheet programs remove`."
        )
    if program.name in present and not may_replace:
        return False
    return await store.commit(
        [_change(key, caller, field, encode_program(program), {} if may_replace else {field: own})]
    )


async def remove(store: Store, caller: str, scope: str, name: str) -> bool:
    """Gives whether there was one."""
    if not is_name(name) or name not in await programs_of(store, caller, scope):
        return False
    field, (*under, key) = _PREFIX + name, _keys(caller, scope)
    hides_one = any([await store.get("program", each, field) for each in under])
    return await store.commit([_change(key, caller, field, "" if hides_one else None, {})])


def _change(key: str, caller: str, field: str, text: str | None, expect: dict[str, str | None]) -> Change:
    return Change("program", key, {"caller": caller, "version": clock.new_id(8), field: text}, None, expect=expect)


def _keys(caller: str, scope: str) -> list[str]:
    """The scope's own document comes last."""
    owners = [caller, [caller, scope]] if scope else [caller]
    return [hashlib.blake2b(dumps(owner).encode(), digest_size=16).hexdigest() for owner in owners]
