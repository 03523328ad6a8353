"""Routes async functions and `throw` through the guest's runtime, which numbers promises and notes lines.

In a program that may use `retry`, each `await` goes through it too, so that calls can be tied to their attempts.
"""

from collections.abc import Iterator

from callsheet_sandbox.compile.syntax.edits import Edit
from callsheet_sandbox.compile.syntax.findings import Function, Role
from callsheet_sandbox.compile.syntax.reader import Reader


def traced(reader: Reader, runtime: str, *, follows_awaits: bool) -> Iterator[Edit]:
    for function in reader.functions:
        if function.is_async:
            yield from _split(function, runtime)
    # The global `Promise` stands in front of the engine's, which is what a promise's `constructor` has to be.
    for span in reader.spans(Role.PROMISE_OF_CHECK):
        yield Edit(*span, f"{runtime}.native(", ")")
    for span in reader.spans(Role.AWAITED) if follows_awaits else ():
        yield Edit(*span, f" {runtime}.awaited(", ")")
    for (keyword_start, _), span in zip(reader.spans(Role.THROW), reader.spans(Role.THROWN), strict=True):
        yield Edit(*span, f" {runtime}.threw((", f"), {reader.line_of(keyword_start)})")


def _split(function: Function, runtime: str) -> Iterator[Edit]:
    """An ordinary function of the same name and length hands an async arrow to the runtime.

    The arrow keeps the parameters, so that an error in them still rejects, and sees the same `this` and `super`.
    """
    names = [f"{runtime}_{number}" for number in range(len(function.required))]
    if function.parameters is None:
        listed = ", ".join([*names, f"...{runtime}_rest"])
        passed = f"[{listed}]" if names else f"{runtime}_rest"
        yield Edit(function.start, function.end, f"({listed}) => {runtime}.async(", f", {passed})")
        return
    # In a class, the keyword may be all that parts this method from a field on the line before.
    yield Edit(function.start, function.start + len("async"), ";" if function.leads_member else " ")
    yield Edit(*function.parameters, "", " =>")
    before = f"({', '.join(names)}) {{ return {runtime}.async(async "
    yield Edit(function.parameters[0], function.end, before, ", arguments) }")
