"""A real server, from the description that it serves."""

import base64
import random

import httpx2

from tests.kit.gitea import USER, gitea

ISSUES = "for (let n = 1; n <= 120; n++) await tools.gitea.issueCreateIssue({...inputs, body: {title: `Issue ${n} é`}})"
PAGES = """const pages = await Array.fromAsync(tools.gitea.issueListIssues.pages({...inputs, limit: 50}));
return pages.map((page) => page.map((issue) => issue.title))"""
ATTACH = """const {file, ...repo} = inputs;
const made = await tools.gitea.issueCreateIssueAttachment({...repo, index: 1, body: {attachment: file}});
await tools.gitea.repoCreateFile({...repo, filepath: "a folder/noise.bin", body: {content: file.base64}});
const fetched = await tools.gitea.repoGetRawFile({...repo, filepath: "a folder/noise.bin"});
return [made.name, made.browser_download_url, fetched.base64 === file.base64]"""


def test_a_repository_is_made_filled_by_a_planned_job_paged_and_given_an_attachment(open_agent):
    with gitea() as entry:
        agent, repo = open_agent({"gitea": entry}), {"owner": USER, "repo": "notes"}
        made = agent.value("return tools.gitea.createCurrentUserRepo({body: {name: 'notes', auto_init: true}})")
        assert made["full_name"] == f"{USER}/notes"
        assert "tools.gitea.issueCreateIssue(" in agent.search(query="create an issue", limit=1)
        assert "leaves out" not in str(agent.portal.call(agent.gateway.check_up).warnings)

        planned = agent.run(ISSUES, read_only=True, plan=True, inputs=repo)
        assert planned["plan"]["writes"] == {"gitea.issueCreateIssue": 120}
        assert agent.value(PAGES, inputs=repo) == [[]]
        assert agent.end_of(agent.execute(resume=planned["run"], background=True))["writes"] == {"applied": 120}
        pages = agent.value(PAGES, read_only=True, inputs=repo)
        assert list(map(len, pages)) == [50, 50, 20]
        assert {title for page in pages for title in page} == {f"Issue {n} é" for n in range(1, 121)}

        data = random.Random(1).randbytes(200_000)
        file = {"base64": base64.b64encode(data).decode(), "filename": "noise é.bin"}
        name, url, is_file_intact = agent.value(ATTACH, inputs=repo | {"file": file})
        assert (name, is_file_intact) == (file["filename"], True)
        assert httpx2.get(url, headers=entry["headers"], trust_env=False).content == data

        assert agent.error("await tools.gitea.repoGet({owner: 'nobody', repo: 'none'})")["code"] == "not_found"
        twice = agent.run("await tools.gitea.createCurrentUserRepo({body: {name: 'notes'}})")
        assert (twice["error"]["details"]["status"], twice["writes"]) == (409, {"failed": 1})
