"""A sample of the conformance suite's client scenarios. `python -m tests.connectors.conformance` runs them all."""

import pytest

from tests.connectors.conformance import run_scenario


@pytest.mark.parametrize(
    "name",
    ["sse-retry", "http-custom-headers", "auth/scope-step-up", "auth/iss-wrong-issuer", "auth/client-credentials-jwt"],
)
def test_the_scenario_passes(name):
    done = run_scenario(name)
    assert done.returncode == 0, done.stdout + done.stderr
