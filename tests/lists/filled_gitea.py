"""Fills a real Gitea, so that many kinds of list are longer than a page."""

import base64

import httpx2

from tests.kit.gitea import USER

REPO, ORG, TEAM = {"owner": USER, "repo": "full"}, {"org": "org0"}, {"id": 1}
ISSUE = REPO | {"index": 1}
_PASSWORD = "a long password"
_AT, _TEXT = f"/repos/{USER}/full", base64.b64encode(b"text").decode()


def fill(entry, count, *, with_slow_ones):
    """Gives the tool, the arguments and the true length of each list. The slow ones need git or a password's hash."""
    base = entry["openapi"].replace("/swagger.v1.json", "/api/v1")
    options = {"base_url": base, "trust_env": False, "timeout": 60}
    with httpx2.Client(headers=entry["headers"], **options) as client, httpx2.Client(**options) as anybody:

        def send(method, path, body=None, auth=None):
            answer = (anybody if auth else client).request(method, path, json=body, auth=auth)
            assert answer.is_success, (path, answer.text)

        def many(method, path, body=lambda n: None, *, as_each_user=False):
            for n in range(count):
                send(method, path.format(n=n), body(n), (f"user{n}", _PASSWORD) if as_each_user else None)

        for n in range(count if with_slow_ones else 0):
            form = {"user_name": f"user{n}", "email": f"u{n}@example.com", "password": _PASSWORD, "retype": _PASSWORD}
            assert anybody.post(base.replace("/api/v1", "/user/sign_up"), data=form).is_redirect
            anybody.cookies.clear()
        return [*_quick(send, many, count), *(_slow(send, many, count) if with_slow_ones else ())]


def _quick(send, many, count):
    def label(n):
        return {"name": f"label{n}", "color": "#112233"}

    def hook(n):
        return {"type": "gitea", "active": False, "config": {"url": f"http://127.0.0.1:1/{n}", "content_type": "json"}}

    def key(n):
        blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + n.to_bytes(32, "big")
        return {"title": f"key{n}", "key": f"ssh-ed25519 {base64.b64encode(blob).decode()}"}

    send("POST", "/user/repos", {"name": "full", "auto_init": True})
    send("PUT", f"{_AT}/topics", {"topics": [f"topic{n}" for n in range(25)]})  # It allows no more.
    many("POST", f"{_AT}/issues", lambda n: {"title": f"issue{n}"})
    many("POST", f"{_AT}/issues/1/comments", lambda n: {"body": f"comment{n}"})
    many("POST", f"{_AT}/issues/2/times", lambda n: {"time": n + 1})
    many("POST", f"{_AT}/labels", label)
    many("POST", f"{_AT}/milestones", lambda n: {"title": f"milestone{n}"})
    many("POST", f"{_AT}/hooks", hook)
    many("POST", f"{_AT}/actions/variables/V{{n}}", lambda n: {"value": "v"})
    many("POST", "/user/keys", key)
    many("POST", "/orgs", lambda n: {"username": f"org{n}"})
    many("POST", "/orgs/org0/labels", label)
    many("POST", "/orgs/org0/hooks", hook)
    many("POST", "/orgs/org0/teams", lambda n: {"name": f"team{n}", "permission": "read", "units": ["repo.code"]})
    files = [{"operation": "create", "path": f"file{n}", "content": _TEXT} for n in range(count)]
    send("POST", f"{_AT}/contents", {"files": files})
    return [
        ("issueListIssues", REPO, count),
        ("issueSearchIssues", {"owner": USER}, count),
        ("issueGetRepoComments", REPO, count),
        ("issueGetCommentsAndTimeline", ISSUE, count),
        ("issueTrackedTimes", REPO | {"index": 2}, count),
        ("repoTrackedTimes", REPO, count),
        ("userCurrentTrackedTimes", {}, count),
        ("issueListLabels", REPO, count),
        ("issueGetMilestonesList", REPO, count),
        ("repoListHooks", REPO, count),
        ("getRepoVariablesList", REPO, count),
        ("repoListTopics", REPO, 25),
        ("topicSearch", {"q": "topic"}, 25),
        ("userCurrentListKeys", {}, count),
        ("orgGetAll", {}, count),
        ("orgListCurrentUserOrgs", {}, count),
        ("orgListLabels", ORG, count),
        ("orgListHooks", ORG, count),
        ("orgListTeams", ORG, count + 1),
        ("userListTeams", {}, count),
        ("GetTree", REPO | {"sha": "main"}, count + 1),
    ]


def _slow(send, many, count):
    many("PUT", "/teams/1/members/user{n}")
    many("PUT", f"{_AT}/collaborators/user{{n}}", lambda n: {"permission": "read"})
    many("PUT", "/user/following/user{n}")
    many("PUT", f"/user/following/{USER}", as_each_user=True)
    many("PUT", f"/user/starred/{USER}/full", as_each_user=True)
    many("PUT", f"{_AT}/subscription", as_each_user=True)
    many("POST", f"{_AT}/issues/3/reactions", lambda n: {"content": "heart"}, as_each_user=True)
    many("POST", "/orgs/org0/repos", lambda n: {"name": f"repo{n}"})
    many("PUT", "/user/starred/org0/repo{n}")
    many(
        "POST", "/repos/org0/repo0/issues", lambda n: {"title": f"For @{USER}", "assignees": [USER]}, as_each_user=True
    )
    many("POST", f"{_AT}/branches", lambda n: {"new_branch_name": f"branch{n}"})
    many("POST", f"{_AT}/releases", lambda n: {"tag_name": f"v{n}", "target_commitish": "main"})
    many("POST", f"{_AT}/statuses/branch0", lambda n: {"state": "success", "context": f"check{n}"})
    many("POST", f"{_AT}/contents/more{{n}}", lambda n: {"content": _TEXT, "branch": "branch1"})
    many("POST", f"{_AT}/wiki/new", lambda n: {"title": f"Page{n}", "content_base64": _TEXT})
    return [
        ("userSearch", {"q": "user"}, count),
        ("orgListMembers", ORG, count + 1),
        ("orgListTeamMembers", TEAM, count + 1),
        ("repoListCollaborators", REPO, count),
        ("userCurrentListFollowing", {}, count),
        ("userCurrentListFollowers", {}, count),
        ("repoListStargazers", REPO, count),
        ("repoListSubscribers", REPO, count + 1),
        ("issueGetIssueReactions", REPO | {"index": 3}, count),
        ("orgListRepos", ORG, count),
        ("orgListTeamRepos", TEAM, count),
        ("repoSearch", {}, count + 1),
        ("userCurrentListRepos", {}, count + 1),
        ("userCurrentListStarred", {}, count),
        ("notifyGetList", {}, count),
        ("repoListBranches", REPO, count + 1),
        ("repoListTags", REPO, count),
        ("repoListReleases", REPO, count),
        ("repoListStatusesByRef", REPO | {"ref": "branch0"}, count),
        ("repoGetCombinedStatusByRef", REPO | {"ref": "branch0"}, count),
        ("repoGetAllCommits", REPO | {"sha": "branch1", "stat": False, "files": False}, count + 2),
        ("repoGetWikiPages", REPO, count),
    ]
