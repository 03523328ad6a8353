"""The lists of a real Gitea, whose pages have 30 items, and at most 50."""

import pytest

from tests.kit.gitea import gitea
from tests.lists.filled_gitea import fill

COUNT = """const items = await tools.gitea[inputs.tool].all(inputs.args);
return [items.length, new Set(items.map((item) => JSON.stringify(item))).size]"""


@pytest.mark.parametrize("with_slow_ones", [False, pytest.param(True, marks=pytest.mark.measuring)])
def test_every_list_comes_back_whole(open_agent, with_slow_ones):
    with gitea() as entry:
        agent, wrong = open_agent({"gitea": entry}), []
        for tool, args, count in fill(entry, 53, with_slow_ones=with_slow_ones):
            size = "per_page" if tool == "GetTree" else "limit"
            for more in ({}, {size: 20}, {size: 200}):
                envelope = agent.run(COUNT, inputs={"tool": tool, "args": args | more})
                if envelope.get("value") != [count, count]:
                    wrong.append((tool, more, envelope.get("value") or envelope["error"]["message"]))
    assert wrong == []
