"""A Redis that can be made to come back from an earlier snapshot."""

from redis import Redis

from tests.kit.jobs import end_of, wait
from tests.kit.outside import program
from tests.kit.stage import eventually, unused_port


class Snapshots:
    def __init__(self, stage, *options):
        port = unused_port()
        argv = [program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", stage.folder, *options]
        self.url, self._start = f"redis://127.0.0.1:{port}/0", lambda: stage.listening(argv, port)
        self._process = self._start()

    def save_once_it_has_a_write(self, run):
        with Redis.from_url(self.url) as client:
            eventually(lambda: b"applied" in b"".join(client.hvals(f"callsheet:record:{run}")))
            client.save()

    def restart(self):
        self._process.kill()
        self._process.wait()
        self._process = self._start()


def after_the_outage(client, run):
    eventually(lambda: wait(client, run).get("error", {}).get("code") != "unavailable")
    return end_of(client, {"run": run})
