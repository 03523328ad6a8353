"""One local folder, as its owner sees it. Its replies have a status, as an API's do."""

import asyncio
import base64
import mimetypes
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from callsheet_connectors.classify import failure_of
from callsheet_connectors.faults import Fault
from callsheet_connectors.file_replies import only_a_file, with_file
from callsheet_connectors.files import ANY_BYTES, SHOWN_BYTES, StoredFile, file_with, handle_of, one_piece, pieces_of
from callsheet_connectors.folder import disk
from callsheet_connectors.folder.listing import listing_of
from callsheet_connectors.identity import identity_of
from callsheet_connectors.jsontext import encode
from callsheet_connectors.outcomes import Attempt, Failure, HttpReply, Listing, Reply, Status, ToolCall
from callsheet_connectors.redact import Redactor
from callsheet_connectors.spec import ConnectorSpec, Folder
from callsheet_connectors.texts import text_of


class FolderConnector:
    """The protocol `Connector` says what each public method does."""

    session_token, offers = "", None

    def __init__(
        self, spec: ConnectorSpec, *, on_listing: Callable[[str, Listing], None], max_result_bytes: int, **_: object
    ) -> None:
        assert isinstance(spec.target, Folder)
        self.name, self.spec, self.identity = spec.name, spec, identity_of(spec)
        self.listing, self.redact = listing_of(spec, spec.target), Redactor(spec)
        self._root, self._max_result_bytes = Path(spec.target.path), max_result_bytes
        self._on_listing: Callable[[str, Listing], None] | None = on_listing

    @property
    def status(self) -> Status:
        if self._root.is_dir():
            return Status("idle" if self._on_listing else "ready", None, "folder")
        hint = "Make the folder, or correct `folder` in the config."
        message = f"The folder of {self.name} is not there."
        return Status("misconfigured", Failure("connector_call_failed", message, "unsent", hint))

    @property
    def sign_in(self) -> NoReturn:
        from callsheet_connectors.auth.oauth import LoginError

        raise LoginError(f"{self.name} is a folder, which needs no sign-in.")

    async def account(self) -> str:
        return ""

    def start(self) -> None:
        if (on_listing := self._on_listing) is not None:
            self._on_listing = None
            on_listing(self.name, self.listing)

    def set_limits(self, *, max_result_bytes: int, call_timeout_ms: int) -> None:
        self._max_result_bytes = max_result_bytes

    async def close(self) -> None:
        """It holds nothing open."""

    async def ready(self) -> Failure | None:
        self.start()
        return self.status.failure

    async def refresh(self) -> Failure | None:
        return await self.ready()

    async def ping(self) -> float | Failure:
        return await self.ready() or 0.0

    def check(self, tool: str, args: dict[str, Any]) -> Failure | None:
        try:
            disk.located(self._root, _path_in(args))
        except disk.BadPath as error:
            return self._bad_argument(tool, error)
        return None

    async def call(self, call: ToolCall, attempt: Attempt) -> Reply | Failure:
        if failure := await self.ready():
            return failure
        try:
            path = _path_in(call.args)
            if call.tool == "list":
                return self._within_bounds(await asyncio.to_thread(disk.items_in, self._root, path))
            if call.tool == "read":
                return await self._read(call, path)
            return await self._change(call, path, attempt)
        except disk.BadPath as error:
            attempt.sent = False
            return self._bad_argument(call.tool, error)
        except Fault as fault:
            return failure_of(fault, self.name, self.redact, sent=attempt.sent, read_only=call.read_only)
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError)
            reason = "there is no such file or folder" if is_absent else error.strerror or type(error).__name__
            message = f"{self.name} could not {call.tool} {path[:200]}: {reason}."
            failure = Failure("not_found" if is_absent else "tool_error", message, "failed")
            return HttpReply.of(404 if is_absent else 409, {}, "null", 0, failure=failure)

    async def _read(self, call: ToolCall, path: str) -> Reply:
        """Its reply always says which bytes it was read from, so that a write can be taken back exactly."""
        media_type = mimetypes.guess_type(path)
        content_type = (not media_type[1] and media_type[0]) or ANY_BYTES
        with await asyncio.to_thread(disk.opened, disk.located(self._root, path)) as source:
            size, sink = os.fstat(source.fileno()).st_size, call.answer_to
            if sink is not None and size > SHOWN_BYTES:
                return only_a_file(file_with(*await sink.take(pieces_of(source), size), content_type, path))
            if sink is None:
                self._refuse_past_the_limit(size, "Call read.file({path}), which gives it as a file.")
            data = await asyncio.to_thread(source.read)
        handle = (await sink.take(one_piece(data), size))[0] if sink else await asyncio.to_thread(handle_of, data)
        file = file_with(handle, len(data), content_type, path)
        # A file's own declaration is left unread, since a text that is written back goes as UTF-8.
        text, is_text = await asyncio.to_thread(text_of, data, "")
        value = text if is_text else {"base64": base64.b64encode(data).decode(), "mimeType": content_type}
        return with_file(_reply(value), file)

    async def _change(self, call: ToolCall, path: str, attempt: Attempt) -> Reply:
        file = disk.located(self._root, path)
        content, is_new = _content_in(call.args) if call.tool == "write" else None, not file.exists()
        if call.replaced_to is not None and not is_new:
            # If the old bytes do not fit, the write goes ahead, and its undo says why it cannot be taken back.
            with suppress(Fault), await asyncio.to_thread(disk.opened, file) as old:
                await call.replaced_to.take(pieces_of(old), os.fstat(old.fileno()).st_size)
        attempt.sent = True
        if content is None:
            await asyncio.to_thread(disk.delete, self._root, path)
            return _reply({"path": path})
        size = await asyncio.to_thread(disk.replace, file, content)
        return _reply({"path": path, "size": size}, 201 if is_new else 200)

    def _within_bounds(self, items: list[dict[str, Any]]) -> Reply:
        self._refuse_past_the_limit((reply := _reply(items)).size_bytes, "List a smaller folder.")
        return reply

    def _refuse_past_the_limit(self, size: int, hint: str) -> None:
        if size > self._max_result_bytes:
            summary = f"has {size:,} bytes there, over the {self._max_result_bytes:,} of limits.maxResultBytes"
            raise Fault("oversized", summary, hint=hint)

    def _bad_argument(self, tool: str, error: disk.BadPath) -> Failure:
        return Failure("invalid_args", f"{self.name}.{tool} did nothing. {error}", "unsent")


def _reply(value: object, status: int = 200) -> HttpReply:
    return HttpReply.of(status, {}, text := encode(value).decode(), len(text))


def _path_in(args: dict[str, Any]) -> str:
    if not isinstance(path := args.get("path") or "", str):
        raise disk.BadPath("`path` must be a string.")
    return path


def _content_in(args: dict[str, Any]) -> str | bytes | Path:
    try:
        match args.get("content"):
            case StoredFile(path=path):
                return path
            case str(text):
                return text.encode().decode()
            case {"base64": str(data)}:
                return base64.b64decode(data, validate=True)
    except ValueError:
        raise disk.BadPath("`content` holds half of a character, or its base64 is not valid.") from None
    raise disk.BadPath("`content` must be a text or a file.")
