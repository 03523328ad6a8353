"""`retry` makes each write of its function once."""

import pytest

from tests.kit.faults import LIMITED, arm, calls_to, numbers

PUT = "const put = (n, more) => tools.s.write({n, ...more});"


@pytest.mark.parametrize(
    "work",
    [
        "async () => { await put(1); await put(2) }",
        "() => put(1).then(() => put(2))",
        "async () => { await null; await put(1); await 0; await sleep(1); await put(2) }",
        "async () => { for await (const n of [1, 2]) await put(n) }",
        "async () => { async function* both() { yield put(1); yield put(2) } for await (const _ of both()); }",
        "() => new Promise((done, fail) => setTimeout(() => put(1).then(() => put(2)).then(done, fail)))",
        "async () => { await retry(() => put(1)); await retry(() => put(2), 1) }",
        "async () => { await put(1); await put(2).catch((cause) => { throw {retryable: true, cause} }) }",
    ],
)
def test_an_applied_write_is_not_made_again_however_the_function_waits(agent, work):
    before = len(agent.web.written)
    arm(agent.web, 1, **LIMITED)
    noise = "for (let i = 0; i < 5; i++) await Promise.all([null, tools.local.read()])"
    code = f"{PUT.replace('.s.', '.web.')} await Promise.all([retry({work}), (async () => {{ {noise} }})()])"
    assert agent.run(code)["writes"] == {"applied": 2, "failed": 1, "replayed": 1}
    assert numbers(agent.web)[before:] == [1, 2]


def test_a_sibling_that_is_still_under_way_is_not_repeated(writer, server):
    writer.value("await tools.s.read()")
    arm(server, 1, **LIMITED)
    slow = "put(1, {wait_ms: 200}).then(() => put(3))"
    writer.value(f"{PUT} await retry(() => Promise.all([{slow}, sleep(50).then(() => put(2))]))")
    assert sorted(numbers(server)) == [1, 2, 3]


def test_a_sibling_that_wrote_after_the_failure_is_no_cleanup(writer, server):
    arm(server, **LIMITED)
    branches = "[put(2), sleep(100).then(() => put(1)).then(() => put(3))]"
    work = f"for (const r of await Promise.allSettled({branches})) if (r.reason) throw r.reason"
    writer.value(f"{PUT} await retry(async () => {{ {work} }})")
    assert numbers(server) == [1, 3, 2]


def test_a_new_timestamp_makes_it_give_up_and_a_resume_then_finishes(writer, server):
    arm(server, 1, **LIMITED)
    stopped = writer.run(
        f"{PUT} await retry(async () => {{ await put(1, {{id: crypto.randomUUID()}}); await put(2) }})"
    )
    assert (stopped["error"]["code"], numbers(server)) == ("rate_limited", [1])
    assert writer.run(resume=stopped["run"])["ok"] and numbers(server) == [1, 2]


@pytest.mark.parametrize(
    "body",
    [
        "try { await put(2) } finally { await put(3) }",
        "await put(2).finally(() => put(3))",
        "const [r] = await Promise.allSettled([put(2)]); await put(3); if (r.reason) throw r.reason",
        "const error = await put(2).then(() => {}, (e) => e); await retry(() => put(3)); if (error) throw error",
    ],
)
@pytest.mark.parametrize(("options", "written"), [("{}", [1, 3]), ("{startOver: true}", [1, 3, 1, 2, 3])])
def test_an_attempt_that_wrote_after_its_failure_is_repeated_only_if_asked(agent, body, options, written):
    before = len(agent.web.written)
    arm(agent.web, 1, **LIMITED)
    work = f"retry(async () => {{ await put(1); {body} }}, {options})"
    error = agent.value(f"{PUT.replace('.s.', '.web.')} return {work}.catch((e) => e.code)")
    assert numbers(agent.web)[before:] == written and (error == "rate_limited") == (options == "{}")


def test_a_log_line_alone_does_not_end_the_retries_and_is_written_once(writer, server):
    arm(server, **LIMITED)
    arm(server, 2, **LIMITED)
    writer.value(f"{PUT} await retry(() => put(1).catch(async (e) => {{ await put(9); throw e }}))")
    assert numbers(server) == [9, 1]


def test_an_error_that_was_handled_earlier_is_not_taken_for_the_failure(writer, server):
    arm(server, 2, **LIMITED)
    work = "await tools.s.read({status: 503}).catch(() => {}); await put(1); await put(2)"
    writer.value(f"{PUT} await retry(async () => {{ {work} }})")
    assert numbers(server) == [1, 2] and calls_to(server, "read") == 2


def test_an_unknown_write_stays_unknown_and_a_repeatable_one_is_sent(open_agent, stage, server):
    other = stage.server(http=True)
    agent = open_agent({"s": server, "page": other}, policy={"repeat": ["page.*"]})
    arm(server, 1, **LIMITED)
    work = "await tools.page.write(); seen.push(await put(1, {drop: 1}).catch((e) => e.code)); await put(2)"
    assert (
        agent.value(f"{PUT} const seen = []; await retry(async () => {{ {work} }}); return seen")
        == ["outcome_unknown"] * 2
    )
    assert numbers(server) == [1, 2] and len(other.written) == 2


def test_a_run_that_retried_is_resumed_along_the_same_path(writer, server):
    arm(server, 1, **LIMITED)
    code = f"{PUT} await retry(async () => {{ await put(1); await put(2) }});"
    assert writer.run(code + "await put(3)", resume=writer.run(code + "oops()")["run"])["ok"]
    assert numbers(server) == [1, 2, 3]
