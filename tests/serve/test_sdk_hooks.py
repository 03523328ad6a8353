"""Parts of the SDK that it marks as provisional. If one of these fails after an upgrade, see `serve/server.py`."""

from mcp.server.lowlevel import Server


def test_the_server_has_one_middleware_of_its_own_which_makes_spans():
    assert [type(each).__name__ for each in Server("probe").middleware] == ["OpenTelemetryMiddleware"]


def test_our_middleware_still_adds_the_instructions(stage):
    assert "Callsheet runs your JavaScript" in stage.serve(stage.config({})).greeting["instructions"]
