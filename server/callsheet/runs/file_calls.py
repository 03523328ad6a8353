"""Gives a file's bytes to whatever needs them: a tool, `files.text`, `files.bytes` or `emit`.

A handle derives from its bytes, so these answers are the same on every pass. They are not recorded.
"""

import asyncio
import base64
import mimetypes
import re
from collections import defaultdict
from typing import Any

from callsheet.catalog.file_arguments import Form, with_files_as
from callsheet.catalog.tool import Tool
from callsheet.core.problems import CallRefused, Problem, RunEnded, quoted
from callsheet.core.text import dumps
from callsheet.runs.answers import Answers
from callsheet.runs.context import RunContext
from callsheet.runs.outgoing import Outgoing
from callsheet.runs.plan_listing import PlanListing
from callsheet.runs.rulings import may_read_again
from callsheet_connectors import file_replies, replies, texts
from callsheet_connectors.files import ANY_BYTES, File, StoredFile, is_file
from callsheet_connectors.outcomes import Failure, Reply
from callsheet_sandbox.seam import Answer, Request

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,60}/[\w.+-]{1,100}(?:;[ -~]{1,100})?", re.ASCII)
_REQUESTS_PER_CALL = 4
_WHAT_A_FILE_IS = "A file is what a tool's .file(args) or files.create gives."
_USAGE = {
    "files.text": f"files.text(file, {{encoding}}). {_WHAT_A_FILE_IS}",
    "files.bytes": f"files.bytes(file). {_WHAT_A_FILE_IS}",
    "files.create": "files.create(textOrBytes, {filename, mimeType}).",
}


def is_about_files(request: Request) -> bool:
    return request.op in _USAGE or (request.op == "emit" and is_file(next(iter(request.args or ()), None)))


class FileCalls:
    """It serves one pass through the program."""

    def __init__(
        self, context: RunContext, outgoing: Outgoing, answers: Answers, listing: PlanListing | None, max_calls: int
    ) -> None:
        self.answers: dict[int, Answer] = {}  # by request, until it is issued
        # A resume makes these requests again for every call that is on record.
        self.max_requests = self._requests_left = _REQUESTS_PER_CALL * (max_calls + len(context.journal.entries))
        self._context, self._outgoing, self._failure, self._listing = context, outgoing, answers.failure, listing
        self._limits = context.services.settings.limits
        self._one_at_a_time: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def prepare_answers(self, requests: list[Request]) -> None:
        """For those of one round. Raises RunEnded."""
        room = self._limits.memory_mb * 2**20
        for request in requests:
            self._requests_left -= 1
            if self._requests_left < 0:
                message = f"The run has made {self.max_requests:,} calls to `files`, which is all that it may."
                raise RunEnded(Problem("budget_exceeded", f"{message} (limits.maxHostCalls)", line=request.line))
            if self._listing is not None and self._context.stand_ins.are_in(request.args_json):
                why = f"The program passes a write's result to {request.op}."
                raise self._listing.ended(Problem("runtime_error", why, line=request.line))
            try:
                self.answers[request.id] = Answer(request.id, await self._answer(request))
            except CallRefused as refusal:
                self.answers[request.id] = self._failure(request, refusal.problem)
            if (room := room - len(self.answers[request.id].value_json)) < 0:
                message = (
                    f"The files that the program reads at once are over {self._limits.memory_mb} MB (limits.memoryMb)."
                )
                raise RunEnded(Problem("memory_exceeded", message, line=request.line, hints=("Read them in turn.",)))

    async def arguments_for(self, tool: Tool, args: dict[str, Any], *, are_sent: bool) -> dict[str, Any]:
        """With the bytes of each file, in the form that the tool takes. A plan only makes sure of them.

        Raises CallRefused.
        """
        found: list[tuple[File, Form]] = []
        with_files_as(args, tool.input_schema, lambda *each: found.append(each))
        streams = self._context.services.directory.connectors[tool.connector].spec.target.streams_files
        forms = list[Any]()
        for file, form in found:
            stored = await self._stored(file)
            if form == "unfit" or (streams and form == "object"):
                forms.append(file if form == "unfit" else stored)
                continue
            self._refuse_past_the_limit(stored, f"{tool.address} takes it as base64 inside its arguments")
            text = await _base64_of(stored) if are_sent else ""
            named = {"filename": stored.filename} if stored.filename else {}
            forms.append(text if form == "text" else {"base64": text, "mimeType": stored.mime_type} | named)
        forms.reverse()
        made: dict[str, Any] = with_files_as(args, tool.input_schema, lambda *_: forms.pop())
        return made

    async def _answer(self, request: Request) -> str:
        """As JSON text. This and all below raise CallRefused."""
        if request.problem is not None:
            raise CallRefused(Problem("invalid_args", f"{request.op} was not called: {request.problem}"))
        match request.op, request.args:
            case "files.text", [file, None | {} as given] if is_file(file):
                return await self._text_of(await self._readable(file), _options(request, given, "encoding")["encoding"])
            case "files.bytes", [file] if is_file(file):
                return f'"{await _base64_of(await self._readable(file))}"'
            case "files.create", [str(content), bool(is_text), None | {} as given]:
                return dumps(await self._create(content, _options(request, given, "filename", "mimeType"), is_text))
            case "emit", [file]:
                stored = await self._stored(file)
                self._context.report.blocks.make_room_for(stored.size)
                self._context.report.blocks.emit_file(file["file"], stored, await _bytes_of(stored))
                return ""
        raise CallRefused(Problem("invalid_args", f"Call it as {_USAGE[request.op]}"))

    async def _create(self, content: str, options: dict[str, Any], is_text: bool) -> File:
        try:
            data = content.encode() if is_text else base64.b64decode(content)
        except ValueError:
            message = "The text holds half of a character. Call its .toWellFormed() first."
            raise CallRefused(Problem("invalid_args", message)) from None
        guess, compression = mimetypes.guess_type(options["filename"] or "")
        media_type = options["mimeType"] or (not compression and guess) or ("text/plain" if is_text else ANY_BYTES)
        if not _MEDIA_TYPE.fullmatch(media_type):
            raise CallRefused(Problem("invalid_args", "`mimeType` is not a media type. Write one such as image/png."))
        file = await self._context.files.sink().keep((data, media_type, options["filename"]), "files.create")
        if isinstance(file, Failure):
            raise CallRefused(Problem.from_failure(file, None))
        self._context.files.note_use(file["file"])
        return file

    async def _text_of(self, stored: StoredFile, encoding: str | None) -> str:
        if encoding is not None and not texts.is_an_encoding(encoding):
            raise CallRefused(Problem("invalid_args", f"There is no encoding {quoted(encoding)}. Try windows-1252."))
        label = stored.mime_type if encoding is None else f"text/plain; charset={encoding}"
        text, is_whole = await asyncio.to_thread(texts.text_of, await _bytes_of(stored), label)
        if not is_whole:
            message = (
                f"The file is not text in {quoted(encoding or 'the encoding of its mark or label, or else UTF-8')}."
            )
            hint = (
                'If it is text, pass its encoding, such as {encoding: "windows-1252"}; a wrong one garbles it without '
                "an error. For XLSX.parse, ZIP.parse or GZIP.parse, use files.bytes(file)."
            )
            raise CallRefused(Problem("invalid_args", message, hints=(hint,)))
        return dumps(text)

    async def _readable(self, file: File) -> StoredFile:
        self._refuse_past_the_limit(stored := await self._stored(file), "A program can read no more at once")
        return stored

    def _refuse_past_the_limit(self, stored: StoredFile, why: str) -> None:
        if stored.size > (limit := self._limits.max_result_bytes):
            message = f"The file has {stored.size:,} bytes, over the {limit:,} of limits.maxResultBytes. {why}."
            hint = "It can still be passed whole to a folder's write, or as an API's upload."
            raise CallRefused(Problem("result_too_large", message, hints=(hint,)))

    async def _stored(self, file: File) -> StoredFile:
        """A person is shown the size that the program gave, so it must be the true one."""
        files, handle = self._context.files, file["file"]
        name, media_type = file.get("filename"), file.get("mimeType") or ANY_BYTES
        if not (isinstance(name, str | None) and isinstance(media_type, str) and _MEDIA_TYPE.fullmatch(media_type)):
            message = "A file's `filename` must be a string, and its `mimeType` one such as image/png."
            raise CallRefused(Problem("invalid_args", message))
        async with self._one_at_a_time[handle]:
            if (path := files.find(handle)) is None or path.stat().st_size != file.get("size"):
                await self._get_again(handle, is_there=path is not None)
        if (path := files.find(handle)) is None or path.stat().st_size != file.get("size", path.stat().st_size):
            raise CallRefused(Problem("invalid_args", "A file's `size` is not that of its bytes. Leave it as it came."))
        return StoredFile(path, path.stat().st_size, media_type, name)

    async def _get_again(self, handle: str, *, is_there: bool) -> None:
        """The program's work rests on the bytes that it had, so no others will do."""
        context, again = self._context, None
        match context.files.sources.get(handle):
            case (Tool() as tool, dict(args)) if may_read_again(context, tool, args):
                if isinstance(reply := await self._outgoing.read(tool, args, sink=context.files.sink()), Problem):
                    raise CallRefused(reply.replaced(message=f"A file had to be read again: {reply.message}"))
                again = None if replies.error_of(reply, str) else file_replies.file_of(reply)
                why = f"{tool.address} no longer gives the same ones"
            case (str(name), str(uri)):
                got = await context.files.sink().resource(context.services.directory.connector(name), uri)
                if isinstance(got, Failure):
                    raise CallRefused(Problem.from_failure(got, None))
                again, why = got, "its address no longer gives the same ones"
            case Reply() as reply if not isinstance(content := file_replies.content_of(reply, ""), Failure):
                kept = await context.files.sink().keep(content, "A write's result")
                again, why = None if isinstance(kept, Failure) else kept, "they came from a write"
            case _ if is_there:
                return
            case _:
                why = "a file lasts an hour, and belongs to its caller and to the gateway that got it"
        if again is None or again["file"] != handle:
            hint = "Get the file anew. After a run that wrote, add that call to the code, and resume."
            message = f"The bytes of {handle[:19]}… are not here, and {why}."
            raise CallRefused(Problem("not_found", message, hints=(hint,)))


def _options(request: Request, given: dict[str, Any] | None, *names: str) -> dict[str, Any]:
    if not all(name in names and isinstance(value, str | None) for name, value in (given or {}).items()):
        raise CallRefused(Problem("invalid_args", f"Call it as {_USAGE[request.op]} Each option is a string."))
    return dict.fromkeys(names) | (given or {})


async def _bytes_of(stored: StoredFile) -> bytes:
    try:
        return await asyncio.to_thread(stored.path.read_bytes)
    except OSError as error:
        raise CallRefused(Problem("not_found", f"The file's bytes cannot be read: {error.strerror}.")) from None


async def _base64_of(stored: StoredFile) -> str:
    return base64.b64encode(await _bytes_of(stored)).decode()
