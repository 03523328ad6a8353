"""The files of one run: where their bytes go, where each came from, and which its record needs."""

import re
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from callsheet.catalog.tool import Tool
from callsheet.records.job_documents import JOB_TTL_S
from callsheet.store.files import FileStore, Keeping
from callsheet_connectors import file_replies
from callsheet_connectors.classify import failure_of
from callsheet_connectors.connector import Connector
from callsheet_connectors.faults import Fault
from callsheet_connectors.files import HANDLE_PREFIX, SHOWN_BYTES, File, file_with, one_piece, watched
from callsheet_connectors.outcomes import Failure, HttpReply, Reply

# The read that gives a file; a connector's name and a resource's URI; or a write's reply that holds it.
Source = tuple[Tool, dict[str, Any]] | tuple[str, str] | Reply

_HANDLE = re.compile(f"{HANDLE_PREFIX}[0-9a-f]+")


class FileSink(Struct, frozen=True):
    store: FileStore
    caller: str
    keeping: Keeping
    max_bytes: int | None = None  # for one of Callsheet's own reads, which no program has asked for

    async def take(self, pieces: AsyncIterator[bytes], size: int | None) -> tuple[str, int]:
        """Raises a Fault."""
        arrived = 0

        def count(piece: bytes) -> None:
            nonlocal arrived
            arrived += len(piece)
            if self.max_bytes is not None and max(arrived, size or 0) > self.max_bytes:
                raise Fault("oversized", f"sent more than the {self.max_bytes:,} bytes of limits.maxResultBytes")

        count(b"")
        return await self.store.take(self.caller, self.keeping, watched(pieces, count), size)

    async def kept(self, reply: Reply, tool: str, *, is_read: bool) -> Reply | Failure:
        """The reply with its file. A write's small result stays too, since it is checked, and may be wanted later."""
        if (file := file_replies.file_of(reply) if isinstance(reply, HttpReply) else None) is None:
            if isinstance(content := file_replies.content_of(reply, tool), Failure):
                return content if is_read else reply
            if isinstance(made := await self.keep(content, tool), Failure):
                return made
            file = made
        is_wanted = (not is_read or self.keeping != "file") and reply.size_bytes <= SHOWN_BYTES
        return file_replies.with_file(reply, file) if is_wanted else file_replies.only_a_file(file)

    async def resource(self, connector: Connector, uri: str) -> File | Failure:
        assert connector.offers is not None
        if isinstance(contents := await connector.offers.read_resource(uri, self), Failure):
            return contents
        if connector.spec.target.streams_files:
            return contents[0]
        reply = Reply({"content": [{"type": "resource", "resource": each} for each in contents]}, 0)
        content = file_replies.content_of(reply, f"{connector.name}'s resource")
        return content if isinstance(content, Failure) else await self.keep(content, connector.name)

    async def keep(self, content: file_replies.Content, source: str) -> File | Failure:
        data, media_type, name = content
        try:
            return file_with(*await self.take(one_piece(data), len(data)), media_type, name)
        except Fault as fault:
            return failure_of(fault, source, str, sent=True, read_only=True)


class RunFiles:
    def __init__(self, store: FileStore, caller: str, chain: str) -> None:
        self.sources: dict[str, Source] = {}  # by handle
        self._store, self._caller, self._chain = store, caller, chain
        self._used: set[str] = set()
        self._unnoted: list[str] = []

    def sink(self, keeping: Keeping = "file", max_bytes: int | None = None) -> FileSink:
        return FileSink(self._store, self._caller, keeping, max_bytes)

    def find(self, handle: str) -> Path | None:
        self.note_use(handle)
        return self._store.find(self._caller, handle)

    def keep_as_old(self, handle: str) -> None:
        self._store.keep_as_old(self._caller, handle)

    def note_use(self, handle: str, source: Source | None = None) -> None:
        if source is not None:
            self.sources[handle] = source
        if handle not in self._used:
            self._used.add(handle)
            self._unnoted.append(handle)

    def keep_for_the_record(self) -> None:
        """Those that it has used so far then last as long as its record."""
        if self._unnoted:
            self._store.note_needed(self._caller, self._chain, self._unnoted)
            self._unnoted = []

    def let_go(self, jobs_value_json: str) -> None:
        """For a chain that has finished. Its files have the rest of their hour, or those in a job's value its day."""
        if self._used:
            for handle in self._used.intersection(_HANDLE.findall(jobs_value_json)):
                self._store.find(self._caller, handle, JOB_TTL_S)
            self._store.note_finished(self._caller, self._chain)
