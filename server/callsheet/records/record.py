"""A run's record as it is read from the store, and the index by which the lost-run guard finds it.

The index has a document for each write, named by the caller and the call, and one for each request that wrote, named
by its code and inputs. Each field of such a document is a run, and its value says what is known of that run's envelope:
`LOST`, `FAILED`, or else the process that is still to deliver it. A run whose success was delivered is not listed.
A job is listed by its request from the start, since it can go on to write after its caller has lost it.
"""

import hashlib
import json
from collections.abc import Iterable
from functools import lru_cache

from msgspec import Struct

from callsheet.records.codec import decode_end, decode_entries, decode_head
from callsheet.records.entry import End, Entry, Head, Key, digest_of
from callsheet.records.servers import Server, decode_servers
from callsheet.store.base import Change, Store

RECORD_TTL_S = 3_600

LOST = "lost"  # The envelope never reached the caller.
FAILED = "failed"  # The envelope of a failure reached the caller, who has not resumed it.

_REQUEST = "(request)"
_MAX_ID_LENGTH = 64
_MAX_LEFT = 65_536  # of the program that stays behind, for a person to read, when a record is taken over


class Record(Struct, frozen=True):
    run: str
    head: Head
    entries: list[Entry]
    servers: dict[str, Server]
    end: End | None
    fields: dict[str, str]

    @property
    def is_of_a_job(self) -> bool:
        return "spent_ms" in self.fields

    @property
    def request_key(self) -> Key:
        """Only a record of the second format has one."""
        return _REQUEST, self.fields["request"]

    @property
    def has_written(self) -> bool:
        return any(entry.may_have_happened for entry in self.entries)

    @property
    def index_keys(self) -> set[Key]:
        keys = {entry.key for entry in self.entries if entry.may_have_happened}
        may_write = self.is_of_a_job and self.end is None and "wants_plan" not in self.fields
        has_written_or_may = keys or may_write
        return keys | {self.request_key} if has_written_or_may and "request" in self.fields else keys

    def handed_to(self, successor: str, ttl_s: int) -> list[Change]:
        """Changes that only one run can commit. The payloads move to the successor's record."""
        stub = {"head": self.fields["head"], "successor": successor}
        stub |= {name: text for name in ("code", "error") if 0 < len(text := self.fields.get(name, "")) <= _MAX_LEFT}
        unchanged = {"version": self.fields["version"], "successor": None}
        return [
            Change("record", self.run, stub, ttl_s, expect=unchanged, replace=True),
            *index_changes(self.head.caller, self.run, self.index_keys, None),
        ]


async def read_record(store: Store, run: str) -> Record | None:
    """Raises StoreError."""
    fields = await store.read("record", run) if run.isascii() and len(run) <= _MAX_ID_LENGTH else {}
    if "head" not in fields:
        return None
    end = decode_end(fields["ended"]) if "ended" in fields else None
    servers = decode_servers(fields.get("servers"))
    return Record(run, decode_head(fields["head"]), await decode_entries(fields), servers, end, fields)


def request_key(code: str, inputs_json: str) -> Key:
    """Stands for a whole request in the index. Neither the order of the inputs nor space around the code matters."""
    return _REQUEST, digest_of([code.strip(), json.loads(inputs_json)])


@lru_cache(maxsize=64)  # A write's name is needed to look for it, and a moment later to list it.
def index_name(caller: str, key: Key) -> str:
    return hashlib.blake2b(json.dumps([caller, *key]).encode(), digest_size=16).hexdigest()


def index_changes(caller: str, run: str, keys: Iterable[Key], value: str | None) -> list[Change]:
    """List a run under these keys, or with None take it off."""
    return [Change("undelivered", index_name(caller, key), {run: value}, RECORD_TTL_S) for key in keys]
