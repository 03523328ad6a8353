"""The Programs screen, and what a person can do there: read one, remove one, or save the program of a run."""

from starlette.requests import Request
from starlette.responses import Response

from callsheet.history import chains, run_text
from callsheet.history.payloads import Excerpt
from callsheet.programs import stored
from callsheet.programs.overview import all_programs
from callsheet.programs.program import NAME_RULE, SavedProgram, is_name
from callsheet.programs.stored import NotSaved
from callsheet.records.record import code_of, fields_of
from callsheet.records.stored import decode
from callsheet.ui.addresses import redirect_to
from callsheet.ui.frame import Frame
from callsheet_connectors.redact import MASK

_RUNS_SHOWN = 20


class ProgramViews:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._store, self._shelves = frame, frame.store, frame.resources.directories.shelves

    async def programs(self, request: Request) -> Response:
        folder = self._shelves.in_folder()
        found = await all_programs(self._store, self._shelves.scope, folder)
        is_off = self._shelves.is_name_taken
        shown = {"found": found, "notices": folder.notices, "is_off": is_off, "mask": self._frame.mask}
        return await self._frame.page(request, "programs.html", 200, **shown)

    async def program(self, request: Request) -> Response:
        """It is the folder's, unless the caller has one of that name."""
        name, caller = request.path_params["name"], request.query_params.get("caller")
        found = await all_programs(self._store, self._shelves.scope, self._shelves.in_folder(), caller or "")
        if not (named := [each for each in found if each.program.name == name and each.caller in (None, caller)]):
            return await self._frame.problem(request, 404, "No such program", "It may have been removed.")
        owned = named[-1]
        listing = await chains.listed(self._store, _RUNS_SHOWN, chains.Filter(caller=owned.caller or "", program=name))
        code = self._frame.mask(owned.program.code)
        return await self._frame.page(request, "program.html", owned=owned, code=code, listing=listing)

    async def remove(self, request: Request) -> Response:
        name, caller = request.path_params["name"], request.query_params.get("caller", "")
        await stored.remove(self._store, caller, self._shelves.scope, name)
        return redirect_to("/programs")

    async def saving(self, request: Request) -> Response:
        """A page of its own, since a run's page changes while a person types."""
        run = request.path_params["run"]
        try:
            caller, code, _, _ = await self._program_of(run)
        except NotSaved as error:
            return await self._frame.problem(request, 409, "Nothing to save", str(error), run)
        return await self._frame.page(request, "save.html", run=run, caller=caller, code=self._frame.mask(code))

    async def save(self, request: Request) -> Response:
        run, form = request.path_params["run"], request.scope["form"]
        name, description = (" ".join(form.get(field, [""])[0].split()) for field in ("name", "description"))
        try:
            if not is_name(name):
                raise NotSaved(f"Give it {NAME_RULE}.")
            caller, code, inputs_json, is_read_only = await self._program_of(run)
            if name in (await self._shelves.of(caller)).programs:
                raise NotSaved(f"{caller} already has a program named {name}. Use another name, or remove that one.")
            program = SavedProgram.from_run(name, code, inputs_json, is_read_only=is_read_only)
            await self._shelves.save(caller, program.described_as(description), may_replace=False)
        except NotSaved as error:
            return await self._frame.problem(request, 409, "It was not saved", str(error), run)
        return redirect_to("/programs")

    async def _program_of(self, run: str) -> tuple[str, str, str, bool]:
        """Its caller, code and inputs, and whether it was read-only. Raises NotSaved."""
        if (found := await run_text.one(self._store, run)) is None or found[0].state != "ok":
            raise NotSaved("Only the program of a run that succeeded can be saved.")
        caller, is_read_only = found[0].caller, found[0].read_only
        code, (inputs_json,) = await code_of(self._store, run), await fields_of(self._store, run, "inputs")
        if code is not None:
            return caller, code, inputs_json or "{}", is_read_only
        kept = await self._store.get("history", run, "program")
        if kept is None or not (excerpt := decode(kept, Excerpt)).is_whole or MASK in excerpt.text:
            raise NotSaved("The program is not kept as it ran. Have the agent run it again, with `save`.")
        return caller, excerpt.text, "{}", is_read_only
