"""A sample of the conformance suite's client scenarios. `python -m tests.connectors.conformance` runs them all."""

import sys

import pytest

from tests.connectors.conformance import run_scenario
from tests.kit.outside import ROOT, npm_package


@pytest.mark.parametrize(
    "name",
    [
        "sse-retry",
        "http-custom-headers",
        "auth/scope-step-up",
        "auth/iss-wrong-issuer",
        "auth/client-credentials-jwt",
        "elicitation-sep1034-client-defaults",
        "sep-2322-client-request-state",
    ],
)
def test_the_scenario_passes(name):
    done = run_scenario(name)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_command_runs_the_scenarios_that_it_is_asked_for(stage):
    npm_package("@modelcontextprotocol/conformance")
    done = stage.finish([sys.executable, "-m", "tests.connectors.conformance", "preservation"], cwd=ROOT)
    assert done.returncode == 0 and "1 of 1 pass" in done.out, done.out + done.err
