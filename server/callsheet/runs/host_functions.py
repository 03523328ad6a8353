"""The host calls that are not tools: search, describe, kept values, resources, `emit`, and what `retry` asks."""

from typing import Any

from callsheet.core.arguments import refuse_others
from callsheet.core.policy import OWN_FILES, reason_of
from callsheet.core.problems import CallRefused, Problem, RunEnded, quoted
from callsheet.core.text import dumps
from callsheet.directory.search import Search, query_from
from callsheet.records import kept_values
from callsheet.runs.answers import Answers
from callsheet.runs.context import RunContext
from callsheet.runs.rulings import ruling_on
from callsheet.runs.saved_programs import load_shelf
from callsheet.store.base import StoreError
from callsheet_connectors import clock
from callsheet_connectors.jsontext import TooDeepError, encode, is_json
from callsheet_connectors.outcomes import Failure
from callsheet_connectors.turns import end_step
from callsheet_sandbox.seam import Answer, Request

INSTANT_OPS = frozenset({"emit", "retry.guards", "retry.spared"})
MAX_REFUSED_EMITS = 200

_DEFAULT_LIMIT = 10
_LISTING_LIMIT = 50
_MAX_LIMIT = 500
_USAGE = {
    "search": "search(query) or search({query, connector, limit, offset})",
    "describe": 'describe("<connector>.<tool>")',
    "results.get": "results.get(handle)",
    "resources.list": "resources.list(connector)",
    "resources.read": "resources.read(connector, uri)",
    "resources.file": "resources.read.file(connector, uri)",
}


class HostFunctions:
    def __init__(self, context: RunContext, answers: Answers) -> None:
        self._context, self._store, self._directory = context, context.services.store, context.services.directory
        self._caller, self._report = context.asked.caller, context.report
        self._answers, self._refused_emits = answers, 0

    def answer_at_once(self, request: Request) -> Answer:
        """For what depends on nothing outside the run. It spends no budget, and is not recorded. Raises RunEnded."""
        if request.op == "emit":
            return self._emit(request)
        if request.op == "retry.spared":
            self._context.report.writes_spared_by_retry += 1
            return Answer(request.id)
        return Answer(request.id, "true" if self._must_not_repeat(request) else "false")

    def _emit(self, request: Request) -> Answer:
        try:
            if request.problem is not None:
                raise CallRefused(Problem("invalid_args", f"Nothing was emitted: {request.problem}"))
            self._context.report.blocks.emit(next(iter(request.args), None))
        except CallRefused as error:
            self._refused_emits += 1
            if self._refused_emits > MAX_REFUSED_EMITS:
                raise RunEnded(error.problem.replaced(line=request.line)) from None
            return self._answers.failure(request, error.problem)
        return Answer(request.id)

    def _must_not_repeat(self, request: Request) -> bool:
        """Whether `retry` has to guard calls to this tool. One that is not known yet may be a write."""
        match request.args:
            case [str(connector), _] if self._context.is_saved(connector):
                return False  # Its own calls are guarded one by one.
            case [str(connector), str(name)] if tool := self._context.services.directory.peek(connector, name):
                policy = self._context.asked.caller.policy
                return not policy.is_read(tool) and not policy.may_repeat(tool.address)
        return True

    async def call(self, request: Request) -> str:
        """The value as JSON text. Raises CallRefused."""
        if request.problem is not None:
            raise CallRefused(Problem("invalid_args", f"{request.op} was not called: {request.problem}"))
        try:
            match request.op, request.args:
                case "search", [str() | dict() | None as first, dict() | None as options]:
                    return await self._search(
                        (options or {}) | (first if isinstance(first, dict) else {"query": first})
                    )
                case "describe", [str(address)]:
                    return dumps(await (await self._tool_search()).describe(address))
                case "results.keep", [_]:
                    return dumps(await self._context.keep_value(request.args_json[1:-1]))
                case "results.get", [str(handle)]:
                    return await self._get(handle)
                case "resources.list", [str(connector)]:
                    return await self._resources(connector, None)
                case "resources.read" | "resources.file", [str(connector), str(uri)]:
                    return await self._resources(connector, uri, as_file=request.op == "resources.file")
        except StoreError as error:
            raise CallRefused(Problem.from_store(error, f"{request.op} needs the store.")) from None
        raise CallRefused(Problem("invalid_args", f"Call it as {_USAGE.get(request.op)}."))

    async def _tool_search(self) -> Search:
        return Search(self._directory, self._caller.policy, await load_shelf(self._context))

    async def _search(self, arguments: dict[str, Any]) -> str:
        refuse_others(arguments, ("query", "connector", "limit", "offset", "full"))
        query, search = query_from(arguments), await self._tool_search()
        usual = _DEFAULT_LIMIT if query.text.strip() else _LISTING_LIMIT
        found = await search.find(query, min(query.limit or usual, _MAX_LIMIT))
        if found.notice:
            self._report.warn("search_fallback", found.notice)
        if found.lacking:
            self._report.warn("connector_starting", f"Search lacked the tools of {quoted(', '.join(found.lacking))}.")
        end = query.offset + len(found.page)
        entries = []
        for tool in found.page:
            began_at = clock.monotonic()
            entries.append(search.entry(tool, full=query.full))
            await end_step(began_at)  # The signature of a large type takes milliseconds.
        return dumps({"tools": entries, "total": found.total} | ({"nextOffset": end} if end < found.total else {}))

    async def _get(self, handle: str) -> str:
        if (value_json := await kept_values.fetch(self._store, self._caller, handle)) is None:
            hint = "Make the calls again. Handles last an hour (a job's, a day) while there is room, and are private."
            raise CallRefused(Problem("not_found", f"No value is kept under {quoted(handle)!r}.", hints=(hint,)))
        return value_json

    async def _resources(self, spelled: str, uri: str | None, *, as_file: bool = False) -> str:
        connector = self._directory.connector(spelled)
        # A pattern that denies every tool of a connector would mean little if its data could be read this way.
        if self._caller.policy.denies_all_of(connector.name):
            raise CallRefused(Problem("denied", f"Policy denies all of {connector.name}, its resources too."))
        if self._context.services.own_files.are_named_in(connector.spec, "", {"uri": uri}, is_write=False):
            raise CallRefused(Problem("denied", f"That resource was not read. {reason_of(OWN_FILES)}"))
        if (offers := connector.offers) is None:
            if uri is None:
                return "[]"
            raise CallRefused(Problem("not_found", f"{connector.name} has tools, and no resources."))
        failure = await connector.ready()
        if failure is None and uri is not None and (calls := offers.calls_at(uri)) is not None:
            self._check_address(connector.name, uri, calls)
        outcome: object = failure
        if failure is None and uri is not None:
            read = self._context.files.sink().resource(connector, uri) if as_file else offers.read_resource(uri)
            outcome = await read
        elif failure is None:
            outcome = await offers.list_resources()
        if isinstance(outcome, Failure):
            raise CallRefused(Problem.from_failure(outcome, None))
        try:
            is_json(data := encode(outcome))
        except TooDeepError:
            raise CallRefused(
                Problem("result_too_large", "The resource is nested too deeply (limits.maxResultBytes).")
            ) from None
        return data.decode()

    def _check_address(self, connector: str, url: str, calls: list[tuple[str, dict[str, Any]]]) -> None:
        """An API would answer any address, so this must be no way around policy. Raises CallRefused."""
        if not self._report.provenance.has_held(url):
            message = "That address was not read, since none of this run's results held it."
            raise CallRefused(Problem("invalid_args", message, hints=("Pass an address just as a result gave it.",)))
        for name, args in calls:
            tool = self._directory.peek(connector, name)
            if tool is None or not ruling_on(self._context, tool, args).is_an_unasked_read:
                message = f"That address is {connector}.{name}, which is no read that policy allows unasked."
                raise CallRefused(Problem("denied", message, hints=("Call that tool, if search finds it.",)))
