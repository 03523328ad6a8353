"""Every update of one field that a real Gitea accepts, judged by direct requests."""

import itertools
import re
from collections import Counter
from functools import partial

import httpx2

from tests.kit.agent import warning_codes
from tests.kit.gitea import USER, gitea

REPO, ORG = f"/repos/{USER}/notes", "/orgs/team"
HOOK = {
    "type": "gitea",
    "config": {"url": "http://127.0.0.1:9/", "content_type": "json"},
    "events": ["push"],
    "branch_filter": "main",
    "authorization_header": "Basic YQ==",
}
LABEL = {"name": "#", "color": "#00aabb", "description": "About it"}
ABOUT = {"description": "About it", "website": "http://127.0.0.1/"}
ISSUE = {"title": "Slow", "body": "Very slow", "assignees": [USER], "due_date": "2031-01-01T23:59:59Z", "ref": "main"}
TEAM = {"name": "#", "description": "About it", "permission": "read", "units": ["repo.code"]}
# By each update: where its thing is made, what with, and the member that names it. `#` is a name of its own.
THINGS = {
    "repoEdit": ("/user/repos", {"name": "#", "description": "About it"}, "name"),
    "orgEdit": ("/orgs", {"username": "#", "full_name": "Whole", "location": "Here", **ABOUT}, "name"),
    "issueEditIssue": (f"{REPO}/issues", ISSUE, "number"),
    "issueEditComment": (f"{REPO}/issues/1/comments", {"body": "First"}, "id"),
    "issueEditLabel": (f"{REPO}/labels", LABEL, "id"),
    "orgEditLabel": (f"{ORG}/labels", LABEL, "id"),
    "issueEditMilestone": (f"{REPO}/milestones", {"title": "#", "due_on": ISSUE["due_date"], **ABOUT}, "id"),
    "repoEditRelease": (f"{REPO}/releases", {"tag_name": "#", "name": "First", "body": "News", "draft": True}, "id"),
    "repoEditHook": (f"{REPO}/hooks", HOOK, "id"),
    "orgEditHook": (f"{ORG}/hooks", HOOK, "id"),
    "userEditHook": ("/user/hooks", HOOK, "id"),
    "orgEditTeam": (f"{ORG}/teams", TEAM, "id"),
    "repoEditBranchProtection": (f"{REPO}/branch_protections", {"rule_name": "#"}, "rule_name"),
    "repoEditTagProtection": (f"{REPO}/tag_protections", {"name_pattern": "#", "whitelist_usernames": [USER]}, "id"),
    "userUpdateOAuth2Application": ("/user/applications/oauth2", {"name": "#", "redirect_uris": ["http://a/"]}, "id"),
    "updateUserSettings": (None, None, None),
}
NEW_VALUES = {
    "color": "112233",
    "state": "closed",
    "website": "http://127.0.0.1/new",
    "email": "new@example.com",
    "events": ["issues"],
    "config": {"url": "http://127.0.0.1:9/new", "content_type": "form"},
    "assignee": "",
    "assignees": [],
    "default_merge_style": "squash",
    "units": ["repo.issues"],
    "redirect_uris": ["http://b/"],
}


def new_value(name, schema, old, unique):
    if name in NEW_VALUES:
        return NEW_VALUES[name]
    if "enum" in schema:
        return next(each for each in schema["enum"] if each != old)
    if schema.get("format") == "date-time":
        return "2032-02-02T23:59:59Z"
    by_type = {"boolean": not old, "integer": 1, "string": unique, "array": [USER] if not old else []}
    return by_type.get(schema.get("type"))


def fields_at(web, address, fields):
    """Gitea gives an empty list as null until it has been set."""
    if not (answer := web.get(address)).is_success:
        return None
    shown = answer.json() | {"events": sorted(answer.json().get("events") or ())}
    return {
        name: [] if value is None and fields[name].get("type") == "array" else value
        for name, value in shown.items()
        if name in fields
    }


def is_empty(value):
    return value in (None, "", [])


def test_erasures_stop_ignored_fields_are_named_and_changes_are_undone(open_agent):
    numbers, counts, faults = itertools.count(), Counter(), []
    with gitea() as entry, httpx2.Client(headers=entry["headers"], trust_env=False) as web:
        agent, description = open_agent({"g": entry}), web.get(entry["openapi"]).json()
        web.base_url = entry["openapi"].replace("swagger.v1.json", "api/v1")
        web.post("/user/repos", json={"name": "notes", "auto_init": True}), web.post("/orgs", json={"username": "team"})
        web.post(f"{REPO}/issues", json={"title": "First"}), web.post(f"{REPO}/milestones", json={"title": "First"})
        operations = {
            each["operationId"]: (path, each) for path, item in description["paths"].items() for each in item.values()
        }
        for tool, (place, first, naming) in THINGS.items():
            path, operation = operations[tool]
            body = next(each["schema"]["$ref"] for each in operation["parameters"] if each["in"] == "body")
            schema = description["definitions"][body.rpartition("/")[2]]
            for name, declared in schema["properties"].items():
                key, unique = {"owner": USER, "repo": "notes", "org": "team"}, f"name{next(numbers)}"
                if place is not None:
                    made = web.post(place, json={n: unique if value == "#" else value for n, value in first.items()})
                    key[re.findall(r"\{(\w+)\}", path)[-1]] = made.raise_for_status().json()[naming]
                key = {each: key[each] for each in re.findall(r"\{(\w+)\}", path)}
                read = partial(fields_at, web, path.format(**key), schema["properties"])
                before = read()
                if (value := new_value(name, declared, before.get(name), f"new-{unique}")) is None:
                    continue
                sent = {each: before.get(each) for each in schema.get("required", ())} | {name: value}
                if tool == "issueEditMilestone":
                    key["id"] = str(key["id"])
                done = agent.run(f"await tools.g.{tool}(inputs)", inputs=key | {"body": sent})
                if "applied" not in done.get("writes", ()):
                    continue
                after = read()
                changed = [n for n in before if after is None or before[n] != after.get(n)]
                erased = [n for n in changed if after and n not in name + "s" and is_empty(after.get(n))]
                is_ignored = name in before and name not in changed and before[name] != value
                stop = done.get("error", {}).get("details", {}).get("erased", {})
                if sorted(stop) != sorted(erased) or ("write_ignored" in warning_codes(done)) != is_ignored:
                    faults.append((tool, name, "misjudged", before, after, done))
                undone = agent.run(resume=agent.run(undo=done["run"], read_only=True)["run"])
                is_called_undone, is_restored = undone.get("value", {}).get("undone") == 1, read() == before
                if is_called_undone and not is_restored:
                    faults.append((tool, name, "falsely undone", before.get(name), read().get(name)))
                counts.update(updates=1, erased=bool(erased), ignored=is_ignored, changed=bool(changed))
                counts["undone"] += bool(changed) and is_called_undone
    print(counts)
    assert faults == []
    assert counts["erased"] > 5 and counts["ignored"] > 5 and counts["undone"] >= 0.9 * counts["changed"] > 60
