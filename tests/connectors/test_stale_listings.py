"""A list of tools is relied on only for as long as its `ttlMs` says."""

import math

import pytest

from callsheet_connectors.mcp.freshness import lifetime_s
from tests.kit.stage import eventually


@pytest.mark.parametrize(
    ("ttl_ms", "took_s", "announces", "expected_s"),
    [
        (None, 0, False, math.inf),
        ("soon", 0, False, math.inf),
        (60_000, 9, True, 60),
        (1, 0, False, 0.5),
        (0, 0, False, 0.5),
        (-5, 1, False, 20),
        (0, 0, True, 30),
    ],
)
def test_how_long_a_list_lasts(ttl_ms, took_s, announces, expected_s):
    assert lifetime_s(ttl_ms, took_s=took_s, announces_changes=announces) == expected_s


def test_a_tool_that_has_become_a_write_is_not_called_as_a_read(stage, open_agent):
    server = stage.server("--ttl-ms", 1)
    agent = open_agent({"s": server})

    def change(name, **fields):
        agent.value("await tools.s.redefine(inputs)", inputs={"name": name, **fields})
        eventually(lambda: agent.gateway.for_operator().directory.connectors["s"].status.is_listing_stale)

    change("read", annotations={"readOnlyHint": False})
    assert agent.error("await tools.s.read()", read_only=True)["code"] == "write_refused"
    change("count", description="Tallies walruses.")
    assert "s.count" in agent.search(query="walruses")
