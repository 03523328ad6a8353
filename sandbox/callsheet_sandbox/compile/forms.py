"""Makes each of the forms that models send return its answer."""

import re

from callsheet_sandbox.compile.syntax.edits import Edit
from callsheet_sandbox.compile.syntax.findings import Function, Role
from callsheet_sandbox.compile.syntax.reader import Reader

_FENCED = re.compile(
    r"\A(\s*)(`{3,}|~{3,})[\w+#.-]*[^\S\n\r]*(?:[^\n\r`]*(?=[\n\r]))?(.*?)(?:\2[`~]*\s*)?\Z", re.DOTALL
)


def unwrapped(code: str) -> str:
    """The code without a byte order mark, a Markdown fence or a `#!` line."""
    code = code.removeprefix("\ufeff")
    if fenced := _FENCED.match(code):
        code = fenced[1] + fenced[3]
    return re.sub(r"\A(\s*)#!", r"\1//", code)


def completed(reader: Reader, runtime: str) -> tuple[list[Edit], str]:
    """The edits, and what must follow the last line."""
    edits = [Edit(*span, f"{runtime}.import") for span in reader.spans(Role.IMPORT)]
    edits += [reader.replacing(*span, ";") for span in reader.spans(Role.EXPORT)]
    if not reader.is_finished:  # The engine must get as far as the error, even if that is in a function with no name.
        edits += [Edit(start, end, ";0,") for start, end in reader.spans(Role.VALUE) if start >= reader.top_start]

    statements = reader.statements
    functions = {each.name: each.function for each in statements if each.name and each.function}
    uncalled = _uncalled(reader, functions)
    entry = "main" if "main" in uncalled else None
    if entry is None and len(uncalled) == 1 and len(functions) == len(statements):
        entry = uncalled[0]

    for exported in (each for each in statements if each.is_default_export):
        name = reader.text[slice(*exported.expression)] if exported.expression else exported.name
        if name in functions:
            entry = name if name in uncalled else entry
        elif exported.expression:
            result = f"{runtime}_default"
            edits.append(Edit(*exported.expression, f"const {result} = ", ""))
            return edits, f";return {result}{_call_of(exported.function)}"
    if entry is not None:
        return edits, f";return {entry}{_call_of(functions[entry])}"

    if statements and (span := statements[-1].expression) and not statements[-1].is_default_export:
        function = statements[-1].function or functions.get(reader.text[slice(*span)])
        edits.append(Edit(*span, ";return (", f"){_call_of(function)}"))
    return edits, ""


def _uncalled(reader: Reader, functions: dict[str, Function]) -> list[str]:
    """Those that nothing mentions but the function itself, its declaration or an export."""
    exports = {each.expression for each in reader.statements if each.is_default_export}
    used = set()
    for start, end in reader.spans(Role.REFERENCE, Role.BOUND, Role.FUNCTION) if functions else ():
        function = functions.get(name := reader.text[start:end])
        if function and not function.start <= start < function.end and (start, end) not in exports:
            used.add(name)
    return [name for name in functions if name not in used]


def _call_of(function: Function | None) -> str:
    """The arguments in parentheses, if it is a function. A parameter named after a global would otherwise hide it."""

    def argument(first_token: str) -> str:
        if first_token == "{":
            return "{...globalThis.inputs, tools: globalThis.tools, inputs: globalThis.inputs}"
        return f"globalThis.{first_token}" if first_token in ("tools", "inputs") else "undefined"

    return f"({', '.join(map(argument, function.required))})" if function else ""
