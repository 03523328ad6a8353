"""The kinds of step that programs are made of. Each takes a random source and a name that is unique in its program."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from checker.programs.ledger import READY_KEY, Effect, value_of
from checker.programs.program import Revision, Step

StepMaker = Callable[[Random, str], Step]

_EXTRA_ARGUMENTS = ("", "", "", ", at: Date.now()", ", ref: crypto.randomUUID()", ", luck: Math.random()")
_ROW_ERRORS = ("tool_error", "outcome_unknown", "rate_limited", "denied")
LOCK, UNLOCK = "-lock", "-unlock"


def _labels(name: str, count: int) -> list[str]:
    return [f"{name}{number}" for number in range(1, count + 1)]


def _put(label: str, more: str = "") -> str:
    return f'TOOLS.put({{job, id: "{label}"{more}}})'


def _agree_on(argument: str) -> Callable[[Sequence[Effect]], str | None]:
    def flaw(effects: Sequence[Effect]) -> str | None:
        values = {effect.args[argument] for effect in effects}
        return None if len(values) == 1 else f"the writes should share one `{argument}`, and have {values}"

    return flaw


def _in_order(labels: Sequence[str]) -> Callable[[Sequence[Effect]], str | None]:
    return lambda effects: None if [each.label for each in effects] == labels else "the writes are out of order"


def loop(random: Random, name: str, count: int | None = None) -> Step:
    labels, extra = _labels(name, count or random.randint(1, 4)), random.choice(_EXTRA_ARGUMENTS)

    def text(revision: Revision) -> str:
        return f"for (const id of {json.dumps(labels)}) {{ await TOOLS.put({{job, id{extra}}});{revision.pause} }}"

    return Step("loop", text, labels, flaw=_in_order(labels))


def fan_out(random: Random, name: str, count: int | None = None) -> Step:
    labels = _labels(name, count or random.randint(2, 4))
    call = f"TOOLS.put({{job, id{random.choice(_EXTRA_ARGUMENTS)}}})"
    return Step("fan-out", lambda _: f"await Promise.all({json.dumps(labels)}.map((id) => {call}));", labels)


def branches(random: Random, name: str) -> Step:
    chains = [_labels(name + letter, random.randint(1, 3)) for letter in "xyz"[: random.randint(2, 3)]]
    extra = random.choice(_EXTRA_ARGUMENTS)

    def text(revision: Revision) -> str:
        put = "TOOLS.put" if revision.passes == 1 else "putChecked"
        branch = f"async (ids) => {{ for (const id of ids) await {put}({{job, id{extra}}}); }}"
        return (
            f"for (const branch of await Promise.allSettled({json.dumps(chains)}.map({branch})))\n"
            "  if (branch.reason) throw branch.reason;"
        )

    return Step("branches", text, [label for chain in chains for label in chain])


def identical(random: Random, name: str) -> Step:
    count = random.randint(2, 3)
    one_by_one = f"for (let n = 0; n < {count}; n++) await {_put(name)};"
    at_once = f"await Promise.all(Array.from({{length: {count}}}, () => {_put(name)}));"
    text = random.choice([one_by_one, at_once])
    return Step("identical", lambda _: text, [name] * count)


def carry_on(random: Random, name: str) -> Step:
    """A loop that goes on past failures. Later passes make the calls that failed, after the recorded writes."""
    labels = _labels(name, random.randint(2, 4))
    text = f"""for (let pass = 1, left = {json.dumps(labels)}; left.length; pass++) {{
  const failed = new Map();
  for (const id of left)
    if (pass === 1 || !(await TOOLS.has({{job, id}})).count)
      await TOOLS.put({{job, id}}).catch((e) => failed.set(id, e));
  if (failed.size && pass === PASSES) throw [...failed.values()][0];
  left = [...failed.keys()];
}}"""
    return Step("carry on", lambda _: text, labels)


def catch_each_row(random: Random, name: str) -> Step:
    """A loop that goes on past failures and never tries again, so only a resume can finish it."""
    labels, leaves_rows = _labels(name, random.randint(2, 4)), random.random() < 0.5
    handling = f"if (!{json.dumps(_ROW_ERRORS)}.includes(e.code)) throw e;" if leaves_rows else f"{name}Error ??= e;"

    def text(revision: Revision) -> str:
        put = "TOOLS.put" if revision.passes == 1 or leaves_rows else "putChecked"
        rows = f"for (const id of {json.dumps(labels)}) try {{ await {put}({{job, id}}); }} catch (e) {{ {handling} }}"
        return rows if leaves_rows else f"let {name}Error;\n{rows}\nif ({name}Error) throw {name}Error;"

    return Step("catch each row", text, labels, leaves_rows=leaves_rows)


def retry_by_hand(random: Random, name: str) -> Step:
    labels = _labels(name, random.randint(1, 2))
    check = random.choice(["", " if ((await TOOLS.has({job, id})).count) break;"])
    text = f"""for (const id of {json.dumps(labels)})
  for (let n = 0; ; n++)
    try {{ await TOOLS.put({{job, id}}); break; }} catch (e) {{ if (n > PASSES) throw e;{check} }}"""
    return Step(f"retry by hand, {'with' if check else 'without'} a check", lambda _: text, labels, tries_again=True)


def copy_then_clear(random: Random, name: str) -> Step:
    """Each clearing shares a value with one copy, and so follows it if that is struck."""
    pairs = {f"{copy}Cleared": copy for copy in _labels(name, random.randint(1, 3))}
    text = f"""for (const id of {json.dumps(list(pairs.values()))}) {{
  await TOOLS.put({{job, id, source: `${{id}}.txt`}});
  await TOOLS.clear({{job, id: `${{id}}Cleared`, source: `${{id}}.txt`}});
}}"""
    labels = [label for cleared, copy in pairs.items() for label in (copy, cleared)]
    tools = dict.fromkeys(pairs, "clear")
    return Step("copy, then clear", lambda _: text, labels, (), tools, _in_order(labels), shares_value=pairs)


def rows_of_table(random: Random, name: str) -> Step:
    """Each of the person's edits adds, changes or removes a row, and so a call of the plan."""
    changes = random.sample(["add", "change", "remove"], random.randint(1, 2))
    read = f'TOOLS.rows({{job, of: "{name}", changes: {json.dumps(changes)}}})'
    text = f"for (const row of (await {read}).rows) await TOOLS.put({{job, ...row}});"
    return Step("rows of a table", lambda _: text, (), [("rows", name)], cleanups=_labels(name, 4), table=name)


def reads_feed_write(random: Random, name: str, count: int | None = None) -> Step:
    keys = _labels(name, count or random.randint(1, 3))
    read = random.choice(["TOOLS.get({job, key})", "retry(() => TOOLS.get({job, key}))"])
    fed = f", size: {name}Rows.map((row) => row.value).join().length, last: {name}Rows.at(-1).value"
    text = f"const {name}Rows = await Promise.all({json.dumps(keys)}.map((key) => {read}));\nawait {_put(name, fed)};"
    meant = (len(",".join(map(value_of, keys))), value_of(keys[-1]))

    def flaw(effects: Sequence[Effect]) -> str | None:
        found = (effects[0].args["size"], effects[0].args["last"])
        return None if found == meant else f"the write has {found} where the reads give {meant}"

    return Step("reads feed a write", lambda _: text, [name], [("get", key) for key in keys], flaw=flaw)


def write_feeds_write(random: Random, name: str) -> Step:
    parent, child = _labels(name, 2)
    text = f"const {name}Made = await {_put(parent)};\nawait {_put(child, f', parent: {name}Made?.serial ?? null')};"

    def flaw(effects: Sequence[Effect]) -> str | None:
        # A write that was settled as applied gives null.
        is_right = effects[1].args.get("parent") in (effects[0].serial, None)
        return None if is_right else "the second write does not name the first"

    return Step("a write feeds a write", lambda _: text, [parent, child], flaw=flaw, uses_result={child: parent})


def _uses_result(kind: str, name: str, expression: str, meant: Callable[[int | None], object]) -> Step:
    """In the expression, SERIAL is the first write's serial, which is undefined if that write was settled."""
    parent, child = _labels(name, 2)
    used = expression.replace("SERIAL", f"{name}Made?.serial")
    text = f"const {name}Made = await {_put(parent)};\nawait {_put(child, f', used: {used}')};"

    def flaw(effects: Sequence[Effect]) -> str | None:
        found = effects[1].args.get("used")
        return None if found in (meant(effects[0].serial), meant(None)) else f"the second write has {found!r}"

    return Step(kind, lambda _: text, [parent, child], flaw=flaw, uses_result={child: parent})


def result_in_text(random: Random, name: str) -> Step:
    expression = random.choice(["`see #${SERIAL}!`", '"see #" + SERIAL + "!"'])
    return _uses_result("a result inside a string", name, expression, lambda serial: f"see #{serial or 'undefined'}!")


def result_ends_plan(random: Random, name: str) -> Step:
    if random.random() < 0.5:
        step = _uses_result("computing with a result", name, "(SERIAL ?? 0) * 2", lambda serial: (serial or 0) * 2)
    else:
        read = "(await TOOLS.get({job, key: `k${SERIAL ?? 0}`})).value"
        step = _uses_result("a result feeds a read", name, read, lambda serial: value_of(f"k{serial or 0}"))
    return replace(step, needs_result=True)


def result_misleads_plan(random: Random, name: str) -> Step:
    """A plan does not notice these uses of a stand-in, so it lists a write that the real run does not make."""
    if random.random() < 0.5:
        return _uses_result("adding to a result", name, "(SERIAL ?? 0) + 1", lambda serial: (serial or 0) + 1)
    return _uses_result("testing a result", name, 'typeof SERIAL === "number"', lambda serial: serial is not None)


def skip_refused(random: Random, name: str) -> Step:
    labels = _labels(name, random.randint(2, 4))
    call = 'TOOLS.put({job, id}).catch((e) => { if (e.code !== "denied") throw e; })'
    text = f"for (const id of {json.dumps(labels)}) await {call};"
    return Step("skip what is refused", lambda _: text, labels, flaw=_in_order(labels))


def read_modify_write(random: Random, name: str, bug: str | None = None) -> Step:
    note, saved = f"{name}Note", f"{name}Saved"
    between = random.choice([None, "", f", size: {name}File.text.length"])

    def text(revision: Revision) -> str:
        noting = "" if between is None else f" await {_put(note, between)};"
        return (
            f'const {name}File = await TOOLS.load({{job, path: "{name}"}});{noting}{revision.bug(bug)}\n'
            f'await TOOLS.store({{job, path: "{name}", id: "{saved}", text: {name}File.text + " agent"}});'
        )

    writes = [saved] if between is None else [note, saved]
    # The read is listed twice, so that faults also strike the one with which a resume checks it.
    return Step("read, modify, write", text, writes, [("load", name)] * 2, {saved: "store"})


def retry_one(random: Random, name: str) -> Step:
    labels = _labels(name, random.randint(1, 3))
    call = f"retry(() => TOOLS.put({{job, id{random.choice(_EXTRA_ARGUMENTS)}}}))"
    one_by_one = f"for (const id of {json.dumps(labels)}) await {call};"
    text = random.choice([one_by_one, f"await Promise.all({json.dumps(labels)}.map((id) => {call}));"])
    return Step("retry of one call", lambda _: text, labels)


def retry_sequence(random: Random, name: str) -> Step:
    labels = _labels(name, random.randint(2, 3))
    call = f"TOOLS.put({{job, id{random.choice(_EXTRA_ARGUMENTS)}}})"
    one_by_one = f"async () => {{ for (const id of {json.dumps(labels)}) await {call}; }}"
    work = random.choice([one_by_one, one_by_one, f"() => Promise.all({json.dumps(labels)}.map((id) => {call}))"])
    return Step("retry of a sequence", lambda _: f"await retry({work});", labels)


def locked(random: Random, name: str) -> Step:
    """Work under a lock that is always released. Later passes take the lock again, if the work is still undone."""
    lock, unlock = name + LOCK, name + UNLOCK
    run = random.choice(["retry(section)", "retry(section, {startOver: true})", "section()"])
    text = f"""for (let pass = 1; pass === 1 || !(await TOOLS.has({{job, id: "{name}"}})).count; pass++) {{
  let workError;
  const section = async () => {{
    await {_put(lock)};
    try {{ await {_put(name)}; }} catch (e) {{ throw (workError = e); }} finally {{ await {_put(unlock)}; }}
  }};
  try {{ await {run}; break; }} catch (e) {{ if (e !== workError || pass === PASSES) throw e; }}
}}"""

    def flaw(pattern: str, effects: Sequence[Effect]) -> str | None:
        moves = "".join({lock: "(", unlock: ")"}.get(effect.label, "w") for effect in effects)
        return None if re.fullmatch(pattern, moves) else f"the lock and the work went {moves}"

    inside, or_after = partial(flaw, r"(\(\))*\(w\)"), partial(flaw, r"(\(\))*(\(w\)|\(\)w)")
    cleanups = [lock, unlock]
    return Step("lock and unlock", lambda _: text, [name], flaw=inside, cleanups=cleanups, flaw_once_settled=or_after)


def race_of_reads(random: Random, name: str) -> Step:
    keys, labels = _labels(f"{name}Key", 2), _labels(name, 2)
    reads = ", ".join(f'TOOLS.get({{job, key: "{key}"}})' for key in keys)
    timer = f'sleep({random.choice([1, 5, 20])}).then(() => ({{value: ""}}))'
    text = (
        f"const {name}First = await Promise.race([{reads}, {timer}]);\n"
        f"for (const id of {json.dumps(labels)}) await TOOLS.put({{job, id, winner: {name}First.value}});"
    )
    return Step("race of reads", lambda _: text, labels, [("get", key) for key in keys], flaw=_agree_on("winner"))


def race_with_timer(random: Random, name: str) -> Step:
    slow, report = _labels(name, 2)
    wait_ms = random.choice([0, 2, 10])

    def text(revision: Revision) -> str:
        put = "TOOLS.put" if revision.passes == 1 else "putChecked"
        return (
            f'const {name}Slow = {put}({{job, id: "{slow}"}});\n'
            f"const {name}InTime = await Promise.race([{name}Slow.then(() => true), sleep({wait_ms})]);\n"
            f"await {_put(report, f', inTime: {name}InTime === true')}; await {name}Slow;"
        )

    return Step("race with a timer", text, [slow, report])


def shared_stamp(random: Random, name: str) -> Step:
    labels = _labels(name, 2)
    source = random.choice(["new Date().toISOString()", "crypto.randomUUID()", "Math.random()"])
    wait = random.choice(["", " await sleep(5);", " await new Promise((wake) => setTimeout(wake, 2));"])
    text = (
        f"const {name}Stamp = {source};\n"
        f"for (const id of {json.dumps(labels)}) {{ await TOOLS.put({{job, id, stamp: {name}Stamp}});{wait} }}"
    )
    return Step("shared stamp", lambda _: text, labels, flaw=_agree_on("stamp"))


# The steps below make a run fail even when nothing else does.


def bug(random: Random, name: str) -> Step:
    bug_name = f"bug_{name}"
    if random.random() < 0.5:
        return read_modify_write(random, name, bug_name)
    return Step("bug", lambda revision: revision.bug(bug_name).strip())


def not_ready(random: Random, name: str) -> Step:
    key = READY_KEY + name
    text = f'if (!(await TOOLS.get({{job, key: "{key}"}})).value) throw new Error("It is not ready yet.");'
    return Step("not ready", lambda _: text, other_calls=[("get", key)])


def over_budget(random: Random, name: str) -> Step:
    if random.random() < 0.3:
        return reads_feed_write(random, name, MAX_HOST_CALLS + 3)
    return random.choice([loop, fan_out])(random, name, MAX_WRITES + 2)


MAX_WRITES, MAX_HOST_CALLS = 12, 24

ORDINARY: Sequence[StepMaker] = (
    loop,
    loop,
    fan_out,
    branches,
    identical,
    carry_on,
    catch_each_row,
    catch_each_row,
    retry_by_hand,
    retry_by_hand,
    reads_feed_write,
    write_feeds_write,
    read_modify_write,
    retry_one,
    retry_sequence,
    locked,
    race_of_reads,
    race_with_timer,
    shared_stamp,
)

# A program that is planned or gated draws from these as well.
FOR_PLANS: Sequence[StepMaker] = (
    write_feeds_write,
    result_in_text,
    result_in_text,
    result_ends_plan,
    result_misleads_plan,
    read_modify_write,
    read_modify_write,
    skip_refused,
    skip_refused,
    copy_then_clear,
    copy_then_clear,
    rows_of_table,
    rows_of_table,
    rows_of_table,
)
