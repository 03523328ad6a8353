"""Promises are the engine's own, and no rejection goes unseen."""

import random

import pytest

from tests.kit.agent import warning_codes
from tests.kit.stage import eventually
from tests.sandbox.node import answers_of_node


def generated_program(seed):
    chance, labels = random.Random(seed), iter(range(10_000))

    def promise(depth, made):
        label = next(labels)
        note, error = f"console.log({label})", f"new Error('e{label}')"
        leaves = [
            f"Promise.resolve({label})",
            f"Promise.reject({error})",
            f"new Promise((yes) => {{ {note}; yes() }})",
            f"new Promise((_, no) => no({error}))",
            f"(async () => {{ {note}; throw {error} }})()",
            *made,
        ]
        if depth == 0:
            return chance.choice(leaves)
        a, b = promise(depth - 1, made), promise(chance.randrange(depth), made)
        return chance.choice(
            [
                f"{a}.then(() => {note})",
                f"{a}.then(() => {{ {note}; return {b} }})",
                f"{a}.catch(() => {note})",
                f"{a}.catch(() => {{ throw {error} }})",
                f"{a}.finally(() => {note})",
                f"Promise.{chance.choice(['all', 'race', 'allSettled'])}([{a}, {b}])",
                f"Promise.resolve({a})",
                f"new Promise((yes) => yes({a}))",
                f"(async () => {{ await {a}; {note}; return {b} }})()",
                f"(async function () {{ {a}; await 0; {note}; throw {error} }})()",
                f"({{ async m() {{ try {{ await {a} }} catch {{ {note} }} }} }}).m()",
            ]
        )

    lines, made = [], []
    for number in range(chance.randint(2, 6)):
        lines.append(f"const p{number} = {promise(chance.randint(0, 3), made)};")
        made.append(f"p{number}")
        lines += chance.choice([[], ["await 0;"], [f"try {{ await {chance.choice(made)} }} catch {{}}"]])
    return "\n".join([*lines, "return 1"])


def test_generated_programs_give_the_same_order_and_rejections_as_node(agent):
    codes = [generated_program(seed) for seed in range(200)]
    for code, expected in zip(codes, answers_of_node(codes), strict=True):
        envelope = agent.run(code)
        assert envelope.get("logs", []) == expected["logs"], code
        assert [each["message"] for each in envelope.get("unhandledRejections", ())] == expected["unhandled"], code


@pytest.mark.parametrize(
    "code",
    [
        "class Own extends Promise {}; Own.reject(new Error('lost'))",
        "const Alias = Promise; new Alias((_, no) => no(new Error('lost')))",
        "Promise.withResolvers().reject(new Error('lost'))",
        "(async function* () { throw new Error('lost') })().next()",
        "retry(() => { throw new Error('lost') })",
        "for (let i = 0; i < 2000; i++) Promise.resolve(i); Promise.reject(new Error('lost'))",
    ],
)
def test_any_kind_of_promise_is_reported(agent, code):
    assert [each["message"] for each in agent.run(code + "; return 1")["unhandledRejections"]] == ["lost"]


def test_an_unawaited_call_keeps_its_code_and_line(agent):
    (error,) = agent.run("\ntools.local.read({error: 'no'}); return 1")["unhandledRejections"]
    assert (error["code"], error["line"], error["tool"]) == ("tool_error", 2, "local.read")


def test_a_host_can_make_a_rejection_fail_the_run(open_agent):
    error = open_agent(unhandledRejections="fail").error(
        "Promise.reject(new Error('first')); Promise.reject(2); return 1"
    )
    assert (error["code"], error["message"]) == ("runtime_error", "first")


def test_a_call_runs_once_however_often_it_is_awaited(agent):
    first, second, third = agent.value(
        "const p = tools.local.count(); return [await p, await p, await tools.local.count()]"
    )
    assert first == second and third["count"] == first["count"] + 1


def test_work_that_was_started_is_finished_after_the_return(stage, open_agent):
    server = stage.server()
    code = """tools.s.read({wait_ms: 20}).then(() => tools.s.write({n: 1}));
        [2].forEach(async (n) => { await sleep(30); await tools.s.write({n}) }); return 'early'"""
    assert open_agent({"s": server}).run(code)["writes"] == {"applied": 2}
    assert sorted(args["n"] for args in server.written) == [1, 2]


def test_a_timer_that_nothing_awaits_is_dropped_with_a_warning(agent):
    envelope = agent.run("setTimeout(() => console.log('late'), 50000); setInterval(() => {}, 10); return 1")
    assert warning_codes(envelope) == ["timers_dropped"] and "logs" not in envelope


def test_a_failure_cancels_the_reads_in_flight(stage, open_agent):
    server = stage.server()
    error = open_agent({"s": server}).error("await Promise.all([tools.s.read({hold: 1}), tools.s.read({error: 'no'})])")
    assert error["code"] == "tool_error" and eventually(lambda: server.events("cancelled"))


@pytest.mark.parametrize("wait", ["", "await tools.local.read();", "clearTimeout(setTimeout(() => {}, 50000));"])
def test_a_program_that_can_never_go_on_is_stalled(agent, wait):
    assert agent.error(wait + "await new Promise(() => {})")["code"] == "stalled"
