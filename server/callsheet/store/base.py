"""The store's interface: expiring documents of text fields, changed in atomic batches."""

from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from typing import Literal, Protocol

from msgspec import Struct, field

# Covers the layout of each backend and the JSON in every space. Raising it takes steps in `migrations/`.
FORMAT_VERSION = 3

Space = Literal[
    "approval",
    "cancel",
    "history",
    "job",
    "kept",
    "listing",
    "log",
    "mark",
    "program",
    "question",
    "reads",
    "record",
    "shapes",
    "sighting",
    "things",
    "token",
    "unfinished",
]

MAX_LOGGED_RUNS = 10_000
LOGGED_RUNS_WHEN_CROWDED = MAX_LOGGED_RUNS // 20
KEPT_UNTIL_FIELD = "kept_until"  # Until this time, in seconds since 1970, newer logs do not push a run's log out.
TAG = "#"  # A field whose name begins with this is a tag, by which `tagged` finds its document.
MOVABLE_FIELD = "movable"  # A job's document has this while another replica could take the job up.
UNATTENDED_AFTER_S = 4  # A job is offered to other replicas only after this much silence from the one that has it.


class GivesWay(IntEnum):
    """When room runs out, documents are erased in this order, and within each kind the oldest first."""

    NEVER = 0
    FIRST = 1  # the history, kept values, and the reads of runs that succeeded
    OLD_VALUES = 2  # what the writes of such runs replaced
    UNFINISHED_READS = 3
    LAST = 4  # the records and logs of runs that succeeded


class Change(Struct, frozen=True):
    """An edit to one document. A document with no fields does not exist."""

    space: Space
    key: str
    fields: Mapping[str, str | None]  # None removes the field
    ttl_s: int | None  # for the whole document, from now; None keeps it for good
    expect: Mapping[str, str | None] = field(default_factory=dict)  # None expects the field to be absent
    replace: bool = False  # remove every other field
    gives_way: int | None = None  # a GivesWay; None leaves the mark as it is, unless the document is replaced
    caller: str | None = None  # From now on the document counts towards this caller's share: see `shares.py`.
    may_exceed_share: bool = False  # Otherwise a change that names a caller fails its commit once that share is full.

    @property
    def only_marks(self) -> bool:
        """Such a change creates no document, and leaves the expiry of an existing one as it is."""
        return self.gives_way is not None and not self.fields and not self.replace


class StoreError(Exception):
    """The store could not do what was asked. The message gives the cause and holds no credential."""

    def __init__(self, cause: str, fix: str, *, passing: bool, is_full: bool = False) -> None:
        super().__init__(cause)
        self.fix = fix
        self.passing = passing  # whether trying again later can help
        self.is_full = is_full


class ShareFull(StoreError):
    """The store may have room, but not for this caller."""

    def __init__(self, share_bytes: int, setting: str) -> None:
        super().__init__(
            f"This caller's share of the store is full: one caller may use half of {setting}, "
            f"which is {share_bytes / 2**20:.1f} MB.",
            f"Store less, finish this caller's unfinished runs, or have the operator raise {setting}. Plans and jobs "
            "stay for a day, and unfinished runs that wrote for seven days.",
            passing=True,
            is_full=True,
        )


def spared_by(changes: Sequence[Change]) -> set[tuple[str, str]]:
    """The space and key of what must not be erased to make room for these. An empty key stands for its whole space.

    A kept value never makes way for another, or a program could return a handle that it has itself made useless.
    """
    return {(change.space, "" if change.space == "kept" else change.key) for change in changes}


def newer_format(where: str, found: object) -> StoreError:
    return StoreError(
        f"The store at {where} has format {found}, which is newer than this Callsheet reads ({FORMAT_VERSION}).",
        "Upgrade Callsheet. The store has not been changed.",
        passing=False,
    )


class JobQueue(Protocol):
    """Says which jobs may have lost their replica. Every method may raise `StoreError`."""

    async def hold(self, runs: Collection[str]) -> None:
        """Say that this process runs these jobs. It must say so again every second or so."""

    async def let_go(self, run: str) -> None:
        """Offer a job to the other replicas at once."""

    async def remove(self, run: str) -> None: ...

    async def unattended(self) -> list[str]:
        """Jobs that nobody may be running. The caller checks, and takes up those that it can."""


class Store(Protocol):
    """Every method but `close` may raise `StoreError`, and works again once the cause is gone."""

    process_id: str
    where: str  # for messages

    @property
    def jobs(self) -> JobQueue: ...

    async def read(self, space: Space, key: str) -> dict[str, str]: ...

    async def get(self, space: Space, key: str, name: str) -> str | None: ...

    async def get_many(self, space: Space, key: str, names: Sequence[str]) -> list[str | None]:
        """These fields of one document, as they were at one moment."""

    async def commit(self, changes: Sequence[Change]) -> bool:
        """Make all of the changes, or none if one's `expect` does not hold.

        If there is no room, documents that give way are erased in their order, except those `spared_by` them.
        If a caller's share has no room, only that caller's are, and `ShareFull` is raised if they would not be enough.
        """

    async def sync(self) -> None:
        """Put the commits that have been answered on the disk. A Redis does that, or not, by its own settings."""

    async def life(self, *, is_fresh: bool = False) -> str:
        """A mark that changes whenever the store may have lost commits that it had confirmed. Empty if it has none.

        Unless `is_fresh`, it may be a second old.
        """

    async def room_of(self, caller: str) -> int | None:
        """The most bytes that this caller could ever hold, or None if the store has no limit."""

    async def risks(self) -> list[str]:
        """The settings by which the store could lose what it has confirmed, each with its fix."""

    async def newest(self, space: Space, name: str, limit: int, before: str | None = None) -> list[tuple[str, str]]:
        """The key and one field of the documents that were created last, among those that have the field.

        With `before`, only those created before the document with that key, and none once that one has been swept.
        """

    async def tagged(
        self, space: Space, name: str, tags: Sequence[str], limit: int, before: str | None = None
    ) -> list[tuple[str, str]]:
        """As `newest`, among the documents that have all of these tags. Give the one that is likely rarest first."""

    async def announce(self) -> None:
        """Make `is_alive(self.process_id)` true for every user of the store, until this process ends."""

    async def is_alive(self, process_id: str) -> bool: ...

    async def sweep(self) -> None:
        """Erase what has expired, and the oldest of the history and of the run log, except logs that are kept."""

    async def close(self) -> None: ...
