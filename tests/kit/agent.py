"""A real gateway on a thread of this process, driven as an agent would drive it."""

import json
import os
from unittest import mock

from anyio.from_thread import start_blocking_portal
from msgspec.structs import replace

from callsheet.config.load import load_config
from callsheet.directory.search import query_from
from callsheet.gateway.gateway import open_gateway
from callsheet.gateway.requests import request_from, wait_from


class Agent:
    def __init__(self, stage, servers, observer=None, config=None, **settings):
        self._observer = observer
        self.stage, self.config = stage, config or stage.config(servers, **settings)

    def __enter__(self):
        self._portal = start_blocking_portal()
        self.portal = self._portal.__enter__()
        with mock.patch.dict(os.environ, self.stage.env):
            self._gateway = self.portal.wrap_async_context_manager(
                open_gateway(load_config(str(self.config)), observer=self._observer)
            )
            try:
                self.gateway = self._gateway.__enter__()
            except BaseException:
                self._portal.__exit__(None, None, None)
                raise
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        if self.portal is not None:
            self.portal = None
            self._gateway.__exit__(None, None, None)
            self._portal.__exit__(None, None, None)

    def begin(self, code=None, *, read_only=False, ask=None, **arguments):
        job = request_from({"code": code, **arguments}, self.gateway.local_caller, read_only=read_only)
        return self.portal.call(self.gateway.begin, replace(job, ask=ask))

    def finish(self, run):
        self.result = self.portal.call(run.result)
        self.portal.call(run.set_delivered, True)
        return json.loads(self.result.envelope_json.encode())

    def run(self, code=None, **arguments):
        return self.finish(self.begin(code, **arguments))

    def value(self, code=None, **arguments):
        envelope = self.run(code, **arguments)
        assert envelope["ok"], envelope
        return envelope["value"]

    def error(self, code=None, **arguments):
        envelope = self.run(code, **arguments)
        assert not envelope["ok"], envelope
        return envelope["error"]

    def execute(self, code=None, *, read_only=False, **arguments):
        """As `run`, but through the way in that can start a job."""
        asked = request_from({"code": code, **arguments}, self.gateway.local_caller, read_only=read_only)
        return self.finish(self.portal.call(self.gateway.execute, asked))

    def wait(self, run=None, **arguments):
        asked = wait_from({"run": run, **arguments})
        return json.loads(self.portal.call(self.gateway.wait_for_run, asked, self.gateway.local_caller).envelope_json)

    def end_of(self, answer):
        """The last envelope of what may be a job."""
        while "ok" not in answer:
            answer = self.wait(answer["run"], wait_ms=1000)
        return answer

    def search(self, **arguments):
        return self.portal.call(self.gateway.search, query_from(arguments), self.gateway.local_caller)


def warning_codes(envelope):
    return [warning["code"] for warning in envelope.get("warnings", ())]
