import contextlib
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.kit.agent import Agent
from tests.kit.authority import Authority
from tests.kit.forking import ForkServer
from tests.kit.outside import program
from tests.kit.stage import Stage, unused_port

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session", autouse=True)
def commands_are_forked():
    """A test that needs a new interpreter sets its stage's `fork_server` to None."""
    if sys.platform != "linux":
        yield
        return
    with contextlib.closing(ForkServer()) as Stage.fork_server:
        yield


@pytest.fixture(autouse=True)
def private_home(tmp_path, monkeypatch):
    """No test touches the state or the config of whoever runs it."""
    monkeypatch.setenv("CALLSHEET_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("CALLSHEET_CONFIG", raising=False)


@pytest.fixture
def stage(tmp_path):
    with Stage(tmp_path) as stage:
        yield stage


@pytest.fixture
def open_agent(stage):
    """Opens a gateway in this process, over these servers and with these settings."""
    with contextlib.ExitStack() as agents:
        yield lambda servers=None, **settings: agents.enter_context(Agent(stage, servers or {}, **settings))


@pytest.fixture
def server(stage):
    return stage.server(http=True)


@pytest.fixture
def writer(open_agent, server):
    """A gateway whose one connector, `s`, is `server`."""
    return open_agent({"s": server})


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    """One gateway for a whole file. `local` is a server on stdio, and `web` one on HTTP."""
    with Stage(tmp_path_factory.mktemp("shared")) as stage:
        local, web = stage.server(), stage.server(http=True)
        with Agent(stage, {"local": local, "web": web}) as agent:
            agent.local, agent.web = local, web
            assert agent.value("await tools.local.read(); await tools.web.read(); return 1") == 1
            yield agent


@pytest.fixture
def redis(stage):
    """A server's process, with its `url`, and `again()` to start another on the same port."""
    port = unused_port()
    argv = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""]
    process = stage.listening(argv, port)
    process.url, process.again = f"redis://127.0.0.1:{port}/0", lambda: stage.listening(argv, port)
    return process


@pytest.fixture
def authority():
    with Authority() as authority:
        yield authority


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no process is left with one of them at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("product", "gateway", "ui"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is meant to be installed, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CALLSHEET_TEST_NO_SKIPS"):
        report.outcome = "failed"
    return report
