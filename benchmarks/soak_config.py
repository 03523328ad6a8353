"""The soak's config, and saving it again while the gateway serves."""

import json
import time
from pathlib import Path
from typing import Any

from benchmarks.soak_rest import DESCRIPTION, KEY_HEADER, RestApi
from tests.kit.clients import WebClient
from tests.kit.stage import Stage

METRICS_TOKEN = "token-for-the-metrics"
DRIFTER = "token-of-the-drifter"  # This caller opens sessions, and never closes one.

_BROKEN_EVERY = 5
_NEW_WORKERS_EVERY = 50  # A change of `maxOutputBytes` replaces every worker, which costs seconds.
_LOOK_EVERY_S = 0.4
_TAKE_EFFECT_S = 60
_LIMITS = {"callTimeoutMs": 5_000, "queueTimeoutMs": 60_000, "waitMs": 100}
_NUMBER_IN_FORCE = "return Number((await tools.changing.environment()).variables.NUMBER)"


class SoakConfig:
    """Each save restarts one process, replaces each caller's own session, and has another policy and other limits."""

    def __init__(self, stage: Stage, rest: RestApi, clients: int, callers: int) -> None:
        self.tokens = {f"caller{n}": f"token-of-{n:*<16}" for n in range(callers)}
        self.folder = stage.folder / "files"
        self.folder.mkdir()
        self.servers = {"steady": stage.server(http=True), "flaky": stage.server()}
        self.saves = self.broken_saves = 0
        self._stage, self._changing = stage, stage.server(diary=False)
        description = stage.new_file(".json", json.dumps(DESCRIPTION))
        self._rest = {"openapi": str(description), "baseUrl": rest.url, "idempotencyHeader": KEY_HEADER}
        self._limits = _LIMITS | {"maxJobs": clients, "maxQueuedRuns": 2 * clients}
        self._latest_sound = 0
        self.path = self._draft(0)

    def save(self, *, may_be_broken: bool = True) -> None:
        """In place or by a rename, in turns."""
        self.saves += 1
        draft = self._draft(self.saves)
        if may_be_broken and self.saves % _BROKEN_EVERY == _BROKEN_EVERY - 1:
            draft.write_text(draft.read_text()[:-20])
            self.broken_saves += 1
        else:
            self._latest_sound = self.saves
        if self.saves % 2:
            self.path.write_bytes(draft.read_bytes())
        else:
            draft.replace(self.path)

    def is_heeded(self, client: WebClient) -> bool:
        """Waits until runs reach the latest sound config's process, and are warned only if a broken one followed."""
        expected, give_up_at = (self._latest_sound, self._latest_sound != self.saves), time.monotonic() + _TAKE_EFFECT_S
        while time.monotonic() < give_up_at:
            time.sleep(_LOOK_EVERY_S)
            envelope = client.execute(_NUMBER_IN_FORCE)
            if (envelope.get("value"), "config_stale" in json.dumps(envelope.get("warnings"))) == expected:
                return True
        return False

    def _draft(self, number: int) -> Path:
        servers: dict[str, Any] = self.servers | {
            "rest": self._rest,
            "folder": {"folder": str(self.folder)},
            "changing": self._changing.entry | {"env": {"NUMBER": str(number)}},
            "own": self.servers["steady"].entry | {"headers": {"x-key": "${caller:KEY}"}},
        }
        limits = self._limits | {"maxHostCalls": 200 + number, "maxOutputBytes": 20_000 + number // _NEW_WORKERS_EVERY}
        secrets = {name: {"KEY": f"key-{number}-of-{name}"} for name in self.tokens}
        http = {"tokens": self.tokens | {"drifter": DRIFTER}, "secrets": secrets, "metricsToken": METRICS_TOKEN}
        return self._stage.config(servers, limits=limits, policy={"deny": [f"x{number}.*"]}, http=http)
