"""Compares Callsheet's reading of programs with that of TypeScript's compiler and of Node.

The tests make a short run. `python -m tests.sandbox.compare_syntax 20000 [FOLDER...]` makes a long one, with that many
generated programs of each language and every `.ts` file in the folders (by default, the tests' npm packages).
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from callsheet_sandbox.compile.reading import read
from callsheet_sandbox.compile.syntax.edits import applied
from callsheet_sandbox.compile.syntax.findings import Role
from callsheet_sandbox.compile.unsupported import Unsupported
from tests.kit.agent import Agent
from tests.kit.outside import NODE_MODULES, node, npm_package
from tests.kit.stage import Stage
from tests.sandbox.generated import JAVASCRIPT_SETTING, javascript_program, typescript_program


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    wrong: list = field(default_factory=list)
    refused: list = field(default_factory=list)

    def note(self, verdict, *evidence):
        self.counts[verdict] += 1
        if verdict in ("wrong", "refused"):
            getattr(self, verdict).append(evidence)


def ask(task, items):
    npm_package("typescript")
    argv = [node(22), "--no-warnings", Path(__file__).with_name("syntax_oracle.mjs")]
    question = json.dumps({"task": task, "items": items}).encode()
    return json.loads(subprocess.run(argv, input=question, stdout=subprocess.PIPE, check=True).stdout)


def erased(code):
    """The program as JavaScript, or None if it is refused."""
    try:
        reader = read(code)
    except Unsupported:
        return None
    return applied(reader.text, reader.edits) if reader.is_finished else None


def compare_values(codes):
    """The compiler decides what a program means. Node is counted beside it."""
    tally, items = Tally(), [{"code": code, "erased": erased(code)} for code in codes]
    for item, outcomes in zip(items, ask("outcomes", items), strict=True):
        ours, compiler = outcomes["ours"], outcomes["compiler"]
        if compiler is None:
            tally.note("invalid" if ours is None else "invalid, but accepted")
        elif ours is None:
            is_valid_for_node = outcomes["transform"] is not None
            tally.note("refused" if is_valid_for_node else "refused, as by Node", item, outcomes)
        elif ours != compiler and ours == outcomes["strip"] == outcomes["transform"]:
            # The compiler parses JSDoc's types, as in `a < !b > (c)`, and rejects them only when it checks types.
            tally.note("same as Node alone")
        elif ours != compiler or item["erased"].count("\n") != item["code"].count("\n"):
            tally.note("wrong", item, outcomes)
        else:
            agrees_with_node = {outcomes["strip"], outcomes["transform"]} - {None} == {ours}
            tally.note("same" if agrees_with_node else "same as the compiler alone")
    return tally


def compare_trees(files):
    tally, codes = Tally(), ask("withoutModules", [file.read_text("utf-8-sig") for file in files])
    codes = [code.replace("#!", "//", 1) if code.startswith("#!") else code for code in codes]
    items = [{"code": code, "erased": erased(code)} for code in codes]
    differences = ask("difference", [item | {"erased": item["erased"] or ""} for item in items])
    for file, item, difference in zip(files, items, differences, strict=True):
        if difference == "Node refuses it":
            tally.note(difference)
        elif item["erased"] is None:
            tally.note("refused", file)
        elif difference or item["erased"].count("\n") != item["code"].count("\n"):
            tally.note("wrong", file, difference)
        else:
            tally.note("same")
    return tally


def landmarks_of(javascript):
    """The spans that forms and tracing edit, as offsets in UTF-16."""
    reader = read(javascript)
    spans = [("await", *span) for span in reader.spans(Role.AWAITED)]
    spans += [("throw", *span) for span in reader.spans(Role.THROWN)]
    spans += [("async", function.start, function.end) for function in reader.functions if function.is_async]
    spans += [("last", *statement.expression) for statement in reader.statements[-1:] if statement.expression]

    def offset(index):
        return len(javascript[:index].encode("utf-16-le")) // 2

    return sorted([kind, offset(start), offset(end)] for kind, start, end in spans)


def compare_landmarks(codes):
    """The programs are valid JavaScript. The parser must find their landmarks where the compiler's tree has them."""
    tally, texts = Tally(), [erased(code) for code in codes]
    for code, text, expected in zip(codes, texts, ask("landmarks", [text or "" for text in texts]), strict=True):
        if text is None:
            tally.note("refused", code)
        elif expected is None:
            tally.note("the compiler refuses it")
        elif (found := landmarks_of(text)) != sorted(expected):
            tally.note("wrong", code, [each for each in found + expected if (each in found) != (each in expected)])
        else:
            tally.note("same")
    return tally


def compare_runs(codes, agent):
    """Run generated JavaScript in the sandbox and in Node. Each program reports its calls, however it ends."""
    tally, reporting = Tally(), []
    ignore_source_text = "Function.prototype.valueOf = () => 1;"  # That of an async function differs in the sandbox.
    for code in codes:
        setting, statements = code[: len(JAVASCRIPT_SETTING)], code[len(JAVASCRIPT_SETTING) :]
        report = "return JSON.stringify([seen, n, typeof g])"
        reporting.append(f"{ignore_source_text}{setting}try {{ {statements}\n}} finally {{ {report} }}")
    for code, expected in zip(reporting, ask("outcome", reporting), strict=True):
        if expected is not None:
            envelope = agent.run(code)
            tally.note("same" if envelope.get("value") == json.loads(expected) else "wrong", code, envelope, expected)
    return tally


def generated_typescript(count, seed=0):
    random = Random(seed)
    return [typescript_program(random) for _ in range(count)]


def generated_javascript(count, seed=0):
    random = Random(seed)
    codes = [javascript_program(random) for _ in range(count)]
    return [code for code, outcome in zip(codes, ask("outcome", codes), strict=True) if outcome is not None]


def typescript_files(*folders):
    return sorted(
        file for folder in folders for file in folder.rglob("*.ts") if file.is_file() and ".d." not in file.name
    )


def main():
    count, folders = int(sys.argv[1]), [Path(name) for name in sys.argv[2:]] or [NODE_MODULES]
    tallies = {
        "Generated TypeScript": compare_values(generated_typescript(count, seed=1)),
        "TypeScript files": compare_trees(typescript_files(*folders)),
        "Generated JavaScript": compare_landmarks(generated_javascript(count, seed=1)),
    }
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage, Agent(stage, {}) as agent:
        tallies["Generated JavaScript, run"] = compare_runs(generated_javascript(count // 4, seed=3), agent)
    for name, tally in tallies.items():
        print(f"{name}: {dict(tally.counts)}", *tally.wrong[:10], *tally.refused[:10], sep="\n")
    sys.exit(any(tally.wrong for tally in tallies.values()))


if __name__ == "__main__":
    main()
