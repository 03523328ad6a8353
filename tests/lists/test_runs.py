"""Lists through a real gateway, from a REST API and from an MCP server."""

import threading

import pytest

from tests.kit.agent import Agent, warning_codes
from tests.kit.stage import Stage
from tests.lists.paged import ROWS, after, numbered, rows
from tests.lists.serving import Serving

ALL = "return tools.a.list.all({})"
PAGES = "const all = []; for await (const page of tools.a.list.pages({})) all.push(...page); return all"
CLOSE_EACH = "for await (const page of tools.a.list.pages({})) for (const {id} of page) await tools.a.close({id})"
PAGING = {"list_odd": {"items": "a", "next": "m.go", "param": "at"}}


@pytest.fixture(scope="module", params=["rest", "mcp"])
def shared(request, tmp_path_factory):
    tools = {"list": "page# limit#", "list_on": "cursor", "list_odd": "at", "close": "id#"}
    with Stage(tmp_path_factory.mktemp("lists")) as stage, Serving(**tools) as server:
        entry = (server.as_rest(stage) if request.param == "rest" else server.as_mcp()) | {"paging": PAGING}
        with Agent(stage, {"a": entry}) as agent:
            agent.server = server
            yield agent


@pytest.fixture
def api(shared):
    """Its rows are `held`, from which `close` takes one."""
    held = shared.held = list(ROWS)
    shared.server.calls.clear()
    shared.server.tools = {
        "list": lambda page=1, limit=5: numbered(page, held),
        "list_on": lambda cursor=0: {"items": rows(cursor), "nextCursor": after(cursor)},
        "list_odd": lambda at=0: {"a": rows(at), "b": rows(0), "m": {"go": after(at)}},
        "close": lambda id: held.remove({"id": id}) or {},
    }
    return shared


def pages_asked(api):
    return [args.get("page") for name, args in api.server.calls if name == "list"]


@pytest.mark.parametrize("tool", ["list", "list_on", "list_odd"])
def test_a_list_is_whole_and_each_page_is_a_call(api, tool):
    envelope = api.run(f"return tools.a.{tool}.all({{}})")
    assert (envelope["value"], warning_codes(envelope)) == (ROWS, [])
    assert envelope["calls"] == {f"a.{tool}": len(api.server.calls)}


@pytest.mark.parametrize("code", [ALL, PAGES])
def test_no_item_comes_twice_from_a_server_that_gives_all_to_a_call_with_no_number(api, code):
    api.server.tools["list"] = lambda page=0: numbered(page) if page else ROWS
    assert api.value(code) == ROWS


@pytest.mark.parametrize("code", [ALL, PAGES])
@pytest.mark.parametrize("before_page", [1, 3])
def test_no_item_comes_twice_when_a_colleague_adds_one(api, code, before_page):
    def server(page=0):
        if page == before_page:
            api.held.insert(0, {"id": 0})
        return numbered(page, api.held)

    api.server.tools["list"] = server
    assert [row for row in api.value(code) if row["id"]] == ROWS


def test_writes_that_shift_a_list_stop_its_pages_and_all_is_the_way_out(api):
    error = api.error(CLOSE_EACH)
    assert (error["code"], ".all" in error["hint"], api.held) == ("incomplete_list", True, ROWS[5:])
    api.value("for (const {id} of await tools.a.list.all({})) await tools.a.close({id}); return 1")
    assert api.held == []


def test_writes_that_move_nothing_leave_the_pages_whole(api):
    closed = []
    api.held[:] = own = [{"id": 100 + row["id"]} for row in ROWS]  # Another test's writes would count as repeats.
    api.server.tools["close"] = lambda id: closed.append({"id": id}) or {}
    api.value(f"{CLOSE_EACH}; return 1")
    assert closed == own


def test_no_page_is_read_again_without_a_write(api):
    assert (api.value(PAGES), pages_asked(api)) == (ROWS, [None, 1, 2, 3, 4, 5, 6])


def test_pages_of_a_known_number_are_read_side_by_side_and_kept_in_order(api):
    all_four = threading.Barrier(4, timeout=20)

    def server(page=1):
        if page > 1:
            all_four.wait()
        return {"items": numbered(page), "total": 23}

    api.server.tools["list"] = server
    assert api.value(ALL) == ROWS


def test_pages_that_were_read_side_by_side_are_counted(api):
    api.server.tools["list"] = lambda page=1: {"items": numbered(page)[: 4 if page == 3 else 5], "total": 23}
    error = api.error(ALL)
    assert error["code"] == "incomplete_list" and "23 items, and gave 22" in error["message"]


def test_a_run_that_failed_in_the_middle_of_a_list_goes_on_from_there(api):
    code = """const all = [];
    for await (const page of tools.a.list.pages({})) all.push(...page), await tools.a.close({id: 1000 + page[0].id});
    return all"""
    api.server.tools |= {"close": lambda id: {}, "list": lambda page=1: numbered(page) if page != 4 else 1 / 0}
    api.server.handle_error = lambda *_: None  # The connection is dropped.
    failed = api.run(code)
    assert (failed["ok"], failed["writes"]) == (False, {"applied": 3})
    api.server.tools["list"] = lambda page=1: numbered(page)
    api.server.calls.clear()
    assert api.value(resume=failed["run"]) == ROWS
    assert [args["id"] for name, args in api.server.calls if name == "close"] == [1016, 1021]


@pytest.mark.parametrize(
    ("code", "codes"),
    [
        ("await tools.a.list_on({})", ["more_pages"]),
        ("await tools.a.list_on({}); await tools.a.list_on.all({})", []),
        ("let cursor; do cursor = (await tools.a.list_on({cursor})).nextCursor; while (cursor)", []),
        ("for await (const page of tools.a.list_on.pages({})) break", []),
        ("await tools.a.list_odd({})", ["more_pages"]),
        ("await tools.a.list_odd({}); await tools.a.list_odd.all({})", []),
        ("let at; do at = (await tools.a.list_odd({at})).m.go; while (at)", []),
    ],
)
def test_a_plain_call_warns_of_pages_that_were_left_unread(api, code, codes):
    envelope = api.run(f"{code}; return 1")
    assert (envelope["ok"], warning_codes(envelope)) == (True, codes)


def test_a_write_has_no_pages(api):
    assert "counts as a write" in api.error("await tools.a.close.all({id: 1})")["message"]
    assert api.held == ROWS
