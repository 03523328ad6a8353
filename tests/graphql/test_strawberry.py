"""A real GraphQL server is introspected, paged, planned, written to and undone."""

import pytest
from strawberry.extensions import DisableIntrospection

from callsheet.rules import surprises
from tests.graphql import tracker
from tests.graphql.tracker import ISSUES, MUTATIONS, Tracker
from tests.kit.agent import Agent, warning_codes
from tests.kit.person import approve
from tests.kit.stage import Stage

NAMES = [f"label {n}" for n in range(120)]
UPDATES = {
    "id in the input": "tools.t.updateIssue({input: {id, title}, select: 'issue { id }'})",
    "id beside the input": "tools.t.issueUpdate({id, input: {title}})",
    "a named reader": "tools.t.rename({input: {id, title}})",
}


@pytest.fixture(scope="module")
def served():
    with Tracker() as served:
        yield served


@pytest.fixture(scope="module")
def agent(served, tmp_path_factory):
    entry = {"graphql": served.url, "readers": {"rename": "issue"}}
    with Stage(tmp_path_factory.mktemp("graphql")) as stage, Agent(stage, {"t": entry}) as agent:
        yield agent


@pytest.fixture(autouse=True)
def issues(monkeypatch):
    monkeypatch.setattr(surprises, "SHOWS_WITHIN_S", 0)
    tracker.reset()


def titles():
    return [issue.title for issue in ISSUES.values()]


def test_a_field_is_found_and_gives_its_scalars(agent):
    found = agent.search(query="find one issue", limit=1)
    assert "[read] Finds one issue." in found and "select?: string" in found and "labels?: {" in found
    value = agent.value("return await tools.t.issue({id: 1})", read_only=True)
    assert value == {"id": "1", "title": "Issue 1", "points": 1, "createdAt": "2020-01-01T00:00:00+00:00"}
    assert agent.value("return await tools.t.issue({id: 9})") is None


def test_a_union_gives_each_members_scalars_and_a_field_keeps_its_own_select(agent):
    issue, person = agent.value("return await tools.t.find({select: 'Ana'})")
    assert (issue["title"], person) == ("Issue 1", {"__typename": "Person", "title": 7, "name": "Ana"})
    assert agent.value("return await tools.t.find({select: 'A', _select: '... on Person { name }'})")[1] == {
        "name": "A"
    }


@pytest.mark.parametrize("args", ["{}", "{first: 7, select: 'edges { node { name } }'}", "{count: 100}"])
def test_a_connection_is_followed(agent, args):
    names = agent.value(f"return (await tools.t.labels.all({args})).map(each => each.name)")
    assert names == NAMES[: 100 if "count" in args else None]


def test_pages_can_go_backward_and_a_list_by_offset_is_followed_too(agent):
    code = (
        "const n = []; for await (const p of tools.t.labels.pages({last: 50})) n.push(p.edges[0].node.name); return n"
    )
    assert agent.value(code) == ["label 70", "label 20", "label 0"]
    assert agent.value("return (await tools.t.issues.all({select: 'id'})).map(each => each.id)") == [*"12345"]


def test_the_one_nested_connection_is_followed(agent):
    ISSUES["1"].label_count = 120
    done = agent.run("return await tools.t.issue.all({id: 1, select: 'id own: labels { edges { node { name } } }'})")
    assert [each["name"] for each in done["value"]] == NAMES and not warning_codes(done)
    two = "a: labels { edges { cursor } } b: labels { edges { cursor } }"
    assert (
        agent.error("await tools.t.issue.all({id: 1, ...inputs})", inputs={"select": two})["code"] == "incomplete_list"
    )
    assert agent.error("await tools.t.labels.all({select: 'pageInfo { endCursor }'})")["code"] == "incomplete_list"


@pytest.mark.parametrize("call", ["issue({id: 2, select})", "issues({select})", "issues.all({select})"])
def test_a_nested_connection_that_is_cut_short_is_named(agent, call):
    code = f"const select = 'id labels(first: 3) {{ edges {{ cursor }} }}'; await tools.t.{call}"
    assert not warning_codes(agent.run(code))
    ISSUES["2"].label_count = 4
    assert warning_codes(agent.run(code)) == ["more_pages"]


def test_a_plain_call_warns_unless_it_got_what_it_asked_for(agent):
    assert warning_codes(agent.run("await tools.t.labels({})")) == ["more_pages"]
    assert not warning_codes(agent.run("await tools.t.labels({first: 5})"))


@pytest.mark.parametrize("form", UPDATES)
def test_updates_are_planned_applied_and_undone(agent, form):
    before, code = titles(), f"const title = '{form}'; for (const id of ['1', '2']) await {UPDATES[form]}"
    planned = agent.run(code, plan=True, read_only=True)
    first = planned["plan"]["calls"][0]
    assert first["changes"] == [{"field": "title", "from": "Issue 1", "to": form}] and first["undo"] and not MUTATIONS
    done = agent.run(resume=planned["run"])
    assert done["writes"] == {"applied": 2} and titles() == [form, form, *before[2:]]
    undo = agent.run(undo=done["run"], read_only=True)
    assert agent.value(resume=undo["run"]) == {"undone": 2, "left": 0} and titles() == before


def test_a_field_that_is_set_by_an_id_is_shown_and_restored(agent):
    ISSUES["2"].assignee_id = None
    code = """for (const id of ['1', '2']) {
      await tools.t.issue({id}); await tools.t.issueUpdate({id, input: {title: 'Taken', assigneeId: 'bo'}}) }"""
    planned = agent.run(code, plan=True, read_only=True)
    assert {"field": "assigneeId", "from": {"id": "ana"}, "to": "bo"} in planned["plan"]["calls"][0]["changes"]
    undo = agent.run(undo=agent.run(resume=planned["run"])["run"], read_only=True)
    assert ISSUES["1"].assignee_id == "bo" and agent.value(resume=undo["run"]) == {"undone": 2, "left": 0}
    assert [ISSUES[id].assignee_id for id in "12"] == ["ana", None] and titles()[0] == "Issue 1"


def test_an_object_that_an_input_sets_is_shown_and_restored(agent):
    code = "await tools.t.issueUpdate({id: '1', input: {place: {city: 'Leeds', country: 'GB'}}})"
    planned = agent.run(code, plan=True, read_only=True)
    assert planned["plan"]["calls"][0]["changes"][0]["from"] == {"city": "Leeds", "country": "UK"}
    undo = agent.run(undo=agent.run(resume=planned["run"])["run"], read_only=True)
    assert ISSUES["1"].place.country == "GB" and agent.value(resume=undo["run"]) == {"undone": 1, "left": 0}
    assert (ISSUES["1"].place.city, ISSUES["1"].place.country) == ("Leeds", "UK")


def test_a_member_that_an_update_erases_is_a_stop(agent):
    error = agent.error("await tools.t.issueUpdate({id: '1', input: {place: {city: 'York'}}})")
    assert error["code"] == "unexpected_change" and "UK" in str(error["details"]["erased"])


def test_an_items_fields_need_no_nodes_around_them(agent):
    assert agent.value("return tools.t.labels.all({count: 60, select: 'name'})")[59] == {"name": "label 59"}


@pytest.mark.parametrize("read", ["issue({id: '5'})", "issue({id: '5', select: 'title'})", "issues.all({})"])
def test_an_edit_since_the_programs_read_is_a_conflict(agent, read):
    write = "tools.t.issueUpdate({id: '5', input: {title: inputs.read}})"
    code = f"await tools.t.{read}; await tools.t.colleagueEdits({{}}); await {write}"
    assert agent.error(code, inputs={"read": read})["code"] == "conflict" and not MUTATIONS


def test_an_edit_after_the_plan_is_not_overwritten(agent):
    planned = agent.run("await tools.t.updateIssue({input: {id: '3', title: 'Mine'}})", plan=True, read_only=True)
    ISSUES["3"].title = "Theirs"
    assert agent.error(resume=planned["run"])["code"] == "plan_changed" and not MUTATIONS


def test_a_thing_that_was_read_as_null_is_no_conflict(agent):
    code = "if (!await tools.t.issue({id: '9'})) await tools.t.updateIssue({input: {id: '9', title: ''}})"
    assert agent.run(code)["writes"] == {"failed": 1} and MUTATIONS == ["9"]


def test_what_was_made_is_deleted_by_an_undo(agent):
    done = agent.run("await tools.t.createIssue({input: {title: 'New'}})")
    undo = agent.run(undo=done["run"], read_only=True)
    assert [(each["tool"], each["args"]) for each in undo["plan"]["calls"]] == [("t.deleteIssue", {"id": "6"})]
    approve(agent, undo["run"])
    assert agent.value(resume=undo["run"]) == {"undone": 1, "left": 0} and "6" not in ISSUES


@pytest.mark.parametrize(("title", "status", "said"), [("", "failed", "empty"), ("Break", "unknown", "notification")])
def test_a_refusal_has_failed_and_an_error_leaves_doubt(agent, title, status, said):
    done = agent.run(f"await tools.t.updateIssue({{input: {{id: '4', title: '{title}'}}, select: 'issue {{ id }}'}})")
    assert done["writes"] == {status: 1} and said in done["error"]["message"] and MUTATIONS == ["4"]


def test_a_plan_refuses_a_bad_selection(agent):
    error = agent.error("await tools.t.rename({input: {id: 1}, select: 'isue { id }'})", plan=True, read_only=True)
    assert error["code"] == "invalid_args" and "has: issue" in error["message"]


def test_doctor_and_types_know_the_connector(served, stage):
    config = stage.config({"t": {"graphql": served.url, "excludeTools": ["delete*", "nothing"]}})
    said = stage.command("doctor", "--config", config).out
    assert "graphql" in said and "updateIssue" in said and "nothing" in said and "deleteIssue" not in said
    assert "issueUpdate: CallsheetOperation<" in stage.command("types", "--config", config).out


def test_introspection_that_is_turned_off_names_the_fix(open_agent):
    with Tracker(DisableIntrospection) as closed:
        error = open_agent({"t": {"graphql": closed.url}}).error("await tools.t.issue({id: 1})")
    assert "introspection has been disabled" in error["message"] and "`schema`" in error["hint"]


@pytest.mark.parametrize("named", [{"param": "after"}, {"items": "edges"}])
def test_a_connection_whose_paging_is_named_in_part_warns_only_until_it_has_been_read(open_agent, served, named):
    agent = open_agent({"t": {"graphql": served.url, "paging": {"labels": named}}})
    assert warning_codes(agent.run("await tools.t.labels({})")) == ["more_pages"]
    done = agent.run("await tools.t.labels({}); return (await tools.t.labels.all({})).length")
    assert (done["value"], warning_codes(done)) == (len(NAMES), [])
