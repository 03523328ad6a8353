"""Issues and their attachments move between two repositories of a real Gitea."""

import random

import httpx2

from tests.kit.gitea import USER, gitea

FILL = """for (const name of ["old", "new"]) await tools.gitea.createCurrentUserRepo({body: {name}});
for (const {path} of await tools.disk.list()) {
  const {number: index} = await tools.gitea.issueCreateIssue({...inputs, repo: "old", body: {title: path}});
  const attachment = await tools.disk.read.file({path});
  await tools.gitea.issueCreateIssueAttachment({...inputs, repo: "old", index, body: {attachment}});
}"""
MOVE = """for (const issue of await tools.gitea.issueListIssues.all({...inputs, repo: "old"})) {
  const made = await tools.gitea.issueCreateIssue({...inputs, repo: "new", body: {title: issue.title}});
  for (const asset of issue.assets) {
    const attachment = await resources.read.file("gitea", asset.browser_download_url);
    await tools.gitea.issueCreateIssueAttachment({...inputs, repo: "new", index: made.number, body: {attachment}});
  }
}"""


def test_they_arrive_byte_for_byte(open_agent, folder):
    contents = {"noise é.bin": random.Random(1).randbytes(3_000_000), "latin.txt": b"caf\xe9\r\n", "a.json": b"{ }\n"}
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    with gitea() as entry:
        servers, inputs = {"gitea": entry, "disk": {"folder": str(folder)}}, {"owner": USER}
        agent = open_agent(servers, limits={"maxResultBytes": 2**20})
        agent.value(FILL, inputs=inputs)
        planned = agent.run(MOVE, inputs=inputs, read_only=True, plan=True)
        assert agent.run(resume=planned["run"])["writes"] == {"applied": 6}
        issues = agent.value("return tools.gitea.issueListIssues.all({...inputs, repo: 'new'})", inputs=inputs)
        urls = {asset["name"]: asset["browser_download_url"] for issue in issues for asset in issue["assets"]}
        fetched = {
            name: httpx2.get(url, headers=entry["headers"], trust_env=False).content for name, url in urls.items()
        }
        assert fetched == contents
