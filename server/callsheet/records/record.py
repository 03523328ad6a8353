"""A chain's record as it lies in the store, and the index by which other runs find it.

A record is three documents under the chain's id. That in `reads` has `outcome:N` for the calls that are not writes, and
that in `things` has `thing:N` for the checked writes, so that those can be erased first when room runs out. That in
`record` has the rest:

    head, epoch, run        who owns it, who holds it now, and the id of its latest run
    version                 the holder's mark and a count of its commits, which every commit expects
    run:ID, error:ID        for each of its runs, the digest of its request, and how it failed
    code:DIGEST, inputs     the code of each request, and the inputs of the latest
    servers, saved:NAME     the servers and the saved programs that it called
    entry:N                 a call or a timer, with `args:N`, and `outcome:N` for a write
    last_id, has_things     the highest id that a write has been given; present once there is a document in `things`
    plan, wants_plan        which entries are its plan; present while a run that was asked for a plan has none yet
    grants, pause           what people have allowed, and the questions that a client holds
    overrides, save_as      the tokens that it has been given, and the name to save its program under
    first_seen, undoing     the values that its writes have been in conflict with; what it takes back, if it is an undo
    stored_at, spent_ms     when it was last stored, and how much of its time a job has used
    ended, listening        how the epoch ended; present while its gateway still waits for the answer to a write
    unattended              present once the run goes on without the request that began it
    store_life              the store's `life` when the record was last known to be whole

Others than its holder set these:

    delivered, lost         what became of the latest run's envelope: see `deliveries.py`
    settled                 a person's word on its unknown writes, for the next resume
    closed, lifted:DIGEST   the run that has made it all again, or has made one of its writes again, by override
    undone, undid:CHAIN     the run that has begun to undo it, and the writes that each undo has taken back
    gone_back               present once a gateway has found the record to be older than the one that it left

The index, in `unfinished`, has a document for each write and each request of a caller. Its fields are the chains that
have made that write or have had that request, and may be unfinished. Only their records say whether they are.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache

from callsheet.core.digests import digest_of
from callsheet.core.outcomes import KeptOutcome
from callsheet.core.values import Value
from callsheet.records.stored import decode
from callsheet.rules.entry import Entry, Key
from callsheet.rules.epoch import End, Epoch, Head, chain_of
from callsheet.rules.plan import Plan
from callsheet.rules.servers import Server
from callsheet.rules.settling import Settlement
from callsheet.rules.things import Thing
from callsheet.store.base import Change, Store
from callsheet.store.secret_references import LOST
from callsheet_connectors.turns import ITEMS_PER_STEP, map_in_steps
from callsheet_sandbox.full_collections import postpone_full_collections

DAY_S = 86_400
WRITES_LAST_S = 7 * DAY_S

_INDEX_LASTS_S = WRITES_LAST_S + 2 * DAY_S  # A job can run and wait for a day after its first write.
_ENDS_OF_A_LEG = ("interrupted", "approval_required")
_REQUEST = "(request)"
_ENTRY_FIELDS = ("entry:", "args:", "outcome:", "thing:")


class Listed(Value, frozen=True):
    """All that it takes to change a record, and its place in the index, without holding it."""

    run: str
    chain: str
    caller: str
    keys: Collection[Key]
    lasts_s: int

    def change(self, fields: Mapping[str, str | None], *, gives_way: int | None = None, **expect: str | None) -> Change:
        """It fails its whole commit once another run has taken the record over."""
        return Change("record", self.chain, fields, self.lasts_s, {"run": self.run, **expect}, gives_way=gives_way)

    def in_index(self, keys: Iterable[Key] | None = None, *, is_listed: bool) -> list[Change]:
        keys = sorted(self.keys if keys is None else keys)
        return [in_index(self.caller, key, self.chain, is_listed=is_listed) for key in keys]


class Record(Value, frozen=True):
    chain: str
    run: str
    head: Head
    epoch: Epoch
    end: End | None
    servers: dict[str, Server]
    entries: list[Entry]
    fields: dict[str, str]  # all but those of the entries
    lacks_a_secret: bool = False  # It refers to one that is no longer in the config.

    @property
    def plan(self) -> Plan | None:
        return decode(self.fields["plan"], Plan) if "plan" in self.fields else None

    @property
    def settlements(self) -> list[Settlement]:
        return decode(self.fields.get("settled", "[]"), list[Settlement])

    @property
    def undone_writes(self) -> set[int]:
        lists = (text for name, text in self.fields.items() if name.startswith("undid:"))
        return {write_id for text in lists for write_id in decode(text, list[int])}

    @property
    def listed(self) -> Listed:
        keys = {*request_keys(self.fields), *write_keys(self.entries)}
        has_written = any(entry.write_status for entry in self.entries)
        return Listed(self.run, self.chain, self.head.caller, keys, WRITES_LAST_S if has_written else DAY_S)

    def has_had(self, run: str) -> bool:
        return f"run:{run}" in self.fields


async def read_record(store: Store, run: str, *, with_reads: bool = False, with_things: bool = False) -> Record | None:
    """That of this run's chain, whether or not the run ever held it. Raises StoreError."""
    if (chain := chain_of(run)) is None or "head" not in (document := await store.read("record", chain)):
        return None
    if with_reads:
        document |= await store.read("reads", chain)
    if (with_reads or with_things) and "has_things" in document:
        document |= await store.read("things", chain)
    fields = {name: text for name, text in document.items() if not name.startswith(_ENTRY_FIELDS)}
    texts = [text for name, text in document.items() if name.startswith("entry:")]
    if len(texts) > ITEMS_PER_STEP:
        postpone_full_collections()
    entries = await map_in_steps(lambda text: _with_payloads(decode(text, Entry), document), texts)
    return Record(
        chain,
        fields["run"],
        decode(fields["head"], Head),
        decode(fields["epoch"], Epoch),
        decode(fields["ended"], End) if "ended" in fields else None,
        decode(fields.get("servers", "{}"), dict[str, Server]),
        sorted(entries, key=lambda entry: entry.number),
        fields,
        any(LOST in text for text in document.values()),
    )


def _with_payloads(entry: Entry, document: Mapping[str, str]) -> Entry:
    text = document.get(f"outcome:{entry.number}")
    outcome = None if text is None else KeptOutcome(text=text)
    thing = decode(text, Thing) if (text := document.get(f"thing:{entry.number}")) else None
    return entry.changed(args_json=document.get(f"args:{entry.number}", ""), outcome=outcome, thing=thing)


async def may_lack_writes(store: Store, run: str) -> bool:
    """Whether the store may have gone back to a time before this run was over. Raises StoreError.

    A job can go on after an end, under the same id, so for a job only an end that is its last shows that it is whole.
    """
    life, gone_back, ended, epoch = await fields_of(store, run, "store_life", "gone_back", "ended", "epoch")
    if gone_back or life is None or epoch is None:
        return gone_back is not None
    if ended and not (decode(epoch, Epoch).is_job and decode(ended, End).code in _ENDS_OF_A_LEG):
        return False
    return life != await store.life(is_fresh=True)


async def note_gone_back(store: Store, run: str) -> None:
    """Raises StoreError."""
    await store.commit([Change("record", chain_of(run) or "", {"gone_back": "1"}, WRITES_LAST_S, {"run": run})])


async def fields_of(store: Store, run: str, *names: str) -> list[str | None]:
    """These fields of a record, provided that this run is its latest. Raises StoreError."""
    if (chain := chain_of(run)) is not None:
        latest, *values = await store.get_many("record", chain, ["run", *names])
        if latest == run:
            return values
    return [None] * len(names)


async def successor_of(store: Store, run: str) -> str | None:
    """The latest run of the chain, if that has taken this run's record over. Raises StoreError."""
    if (chain := chain_of(run)) is None:
        return None
    latest, request = await store.get_many("record", chain, ["run", f"run:{run}"])
    return latest if request is not None and latest != run else None


async def code_of(store: Store, run: str) -> str | None:
    """Raises StoreError."""
    if (chain := chain_of(run)) is None or not (request := await store.get("record", chain, f"run:{run}")):
        return None
    return (text := await store.get("record", chain, f"code:{request}")) and decode(text, str)


def request_key(request_digest: str) -> Key:
    return _REQUEST, request_digest


def request_keys(fields: Mapping[str, str | None]) -> set[Key]:
    return {request_key(digest) for name, digest in fields.items() if name.startswith("run:") and digest}


def write_keys(entries: Iterable[Entry]) -> set[Key]:
    return {entry.key for entry in entries if entry.may_have_happened and not entry.is_idempotent}


def in_index(caller: str, key: Key, chain: str, *, is_listed: bool) -> Change:
    fields = {chain: "1" if is_listed else None}
    return Change("unfinished", index_name(caller, key), fields, _INDEX_LASTS_S, caller=caller, may_exceed_share=True)


@lru_cache(maxsize=64)  # A write's name is needed to look for it, and a moment later to list it.
def index_name(caller: str, key: Key) -> str:
    return digest_of([caller, *key])
