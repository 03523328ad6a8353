"""Has a released commit fill a real store of each kind, and dumps both beside this file.

    python -m tests.store.released.make FORMAT

The dumps stand for stores that users have, so make them again only to add a case.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from redis import Redis

from tests.kit.authority import KNOWN_CLIENT, Authority
from tests.kit.outside import ROOT, program
from tests.kit.stage import CALLSHEET, Stage, eventually, unused_port

COMMITS = {1: "981d6b8", 2: "c09d16e"}
SETTINGS = {"storeKey": "key", "policy": {"ask": ["gated.write"]}}

# NAME stands for the case. The server is armed to misbehave, so a resume against another one goes through.
TWO_WRITES = """const seen = await tools.s.read({n: 'NAME'});
await tools.s.write({n: `${seen.n} 1`});
await tools.s.read({n: 'between'});
await tools.s.write({n: 'NAME 2'});
return 'done'"""
GATED = """await tools.s.write({n: 'NAME 0'});
await Promise.allSettled([1, 2, 3].map((n) => tools.gated.write({n: `NAME ${n}`})));
return 'done'"""
PLANNED = """const made = await tools.s.write({n: 'NAME 1'});
await tools.s.write({n: 'NAME 2', after: made.n});
return 'done'"""
RETRIED = """let tries = 0;
await retry(async () => {
  await tools.s.write(FIRST);
  await tools.s.write({n: 'NAME 2'});
}, 2);
await tools.s.read({n: 'between'});
await tools.s.write({n: 'NAME 3'});
return 'done'"""
SAME_WRITE, OTHER_WRITE = "{n: 'NAME 1'}", "{n: 'NAME 1', tries: ++tries}"
BY_HAND = """for (;;) {
  try {
    await tools.s.write({n: 'NAME 1'});
    await tools.s.write({n: 'NAME 2'});
    break;
  } catch { await sleep(250) }
}
await tools.s.read({n: 'between'});
await tools.s.write({n: 'NAME 3'});
return 'done'"""
SETTLE = """
import asyncio, sys
from callsheet.config.load import load_config
from callsheet.records.settlements import settle
from callsheet.store.opening import open_store

async def main():
    async with open_store(load_config(sys.argv[1]).settings) as store:
        await settle(store, sys.argv[2], 1, "applied", by="the operator")

asyncio.run(main())
"""
ERROR, HOLD, DROP, LIMIT = {"error": "No."}, {"hold": 1}, {"drop": 1}, {"status": 429}


class Release:
    """One gateway of the release, and what its runs were."""

    def __init__(self, stage, authority, settings):
        self.stage, self.server, self.runs = stage, stage.server(http=True), {}
        self.protected = authority.entry | {"oauth": KNOWN_CLIENT | {"callbackPort": unused_port()}}
        self._sign_in(authority, stage.config({"protected": self.protected}, **settings))
        self.config = stage.config({"s": self.server, "gated": self.server}, **settings)
        self.client = stage.serve(self.config)

    def run(self, name, code, faults=None, tool="execute_code", **arguments):
        code = self._prepared(name, code, faults)
        answer = json.loads(self.client.call(tool, code=code, **arguments)["content"][0]["text"])
        self.runs[name] = {"code": code, "run": answer.get("run") or self._latest()}
        print(name, answer.get("state") or answer.get("error", {}).get("code", "ok"))
        return self.runs[name]["run"]

    def hold(self, name):
        """Start a run, and wait until it is between its writes. Gives its request's id."""
        code = self._prepared(name, TWO_WRITES, {2: HOLD})
        calls, request = len(self.server.events("called")), self.client.start(code)
        eventually(lambda: len(self.server.events("called")) == calls + 3)
        self.runs[name] = {"code": code, "run": self._latest()}
        return request

    def command(self, *words):
        done = self.stage.command(*words, "--config", self.config)
        assert done.returncode == 0, done.err
        return done.out

    def _prepared(self, name, code, faults):
        for after, fault in (faults or {}).items():
            assert self.client.execute(f"await tools.s.arm({json.dumps({'after': after} | fault)})")["ok"]
        return code.replace("NAME", name)

    def _latest(self):
        latest = json.loads(self.command("runs", "--json"))[0]["run"]
        assert latest not in {each["run"] for each in self.runs.values()}
        return latest

    def _sign_in(self, authority, config):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        login = self.stage.start([*CALLSHEET, "login", "protected", "--no-open", "--config", config], **pipes)
        url = next(line.strip() for line in login.stdout if line.startswith("http"))
        assert "Signed in" in login.communicate(authority.consent(url) + "\n")[0]


def cases_of_both_formats(release):
    release.handle = release.client.execute("return results.keep({rows: [1, 2]})")["value"]
    release.run("finished", TWO_WRITES)
    release.run("failed", TWO_WRITES, {2: ERROR})
    release.run("unknown", TWO_WRITES, {1: DROP})
    resumed = release.run("resumed", TWO_WRITES, {2: ERROR})
    release.run("successor", release.runs["resumed"]["code"], {1: ERROR}, resume=resumed)
    release.client.notify("notifications/cancelled", requestId=release.hold("lost"))
    release.run("waiting", GATED)
    release.command("approve", release.run("approved", GATED), "--yes")


def cases_of_format_1(release):
    release.run("retried", RETRIED.replace("FIRST", SAME_WRITE), {1: LIMIT, 4: ERROR})
    release.run("retried otherwise", RETRIED.replace("FIRST", OTHER_WRITE), {1: LIMIT, 4: ERROR})
    release.run("retried in vain", RETRIED.replace("FIRST", SAME_WRITE), {1: LIMIT, 3: LIMIT})
    two_first = RETRIED.replace("FIRST", "{n: 'NAME 0'});\n  await tools.s.write(" + SAME_WRITE)
    release.run("retried in part", two_first, {2: LIMIT, 4: LIMIT})
    release.run("retried by hand", BY_HAND, {1: LIMIT, 4: ERROR})


def cases_of_format_2(release):
    release.command("approve", release.run("struck", GATED), "--yes", "--except", "3")
    settled = release.run("settled", TWO_WRITES, {1: DROP})
    assert release.stage.finish([sys.executable, "-c", SETTLE, release.config, settled]).returncode == 0
    release.run("borrower", "await tools.s.write({n: 'NAME 1'}); await tools.s.write({n: 'lost 1'}); return 'done'")
    release.run("plan", PLANNED, tool="execute_read_code", plan=True)
    plan = release.run("first plan", "await tools.s.write(await tools.s.count())", tool="execute_read_code", plan=True)
    release.run("changed plan", release.runs["first plan"]["code"], resume=plan)
    release.run("saving", "await tools.s.write({n: inputs.n})", inputs={"n": "saving"}, save="note")
    calls_saved = TWO_WRITES.replace("tools.s.write({n: `", "tools.saved.note({n: `")
    release.run("calls saved", calls_saved, {2: ERROR})
    release.run("ended job", TWO_WRITES, background=True)
    release.run("waiting job", GATED, background=True)
    release.run("interrupted job", TWO_WRITES, {2: HOLD}, background=True)


def sqlite_dump(stage):
    with contextlib.closing(sqlite3.connect(stage.folder / "home" / "store.sqlite3")) as db:
        documents = [
            {"row": row, "fields": dict(db.execute("SELECT name, value FROM fields WHERE document = ?", row[:1]))}
            for row in db.execute("SELECT * FROM documents").fetchall()
        ]
        schema = [sql for (sql,) in db.execute("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")]
        return {"schema": schema, "user_version": db.execute("PRAGMA user_version").fetchone()[0], "rows": documents}


def redis_dump(url):
    with Redis.from_url(url, decode_responses=True) as redis:
        readers = {
            "string": redis.get,
            "hash": redis.hgetall,
            "zset": lambda key: dict(redis.zrange(key, 0, -1, withscores=True, score_cast_func=int)),
        }
        keys = sorted(key for key in redis.scan_iter() if not key.startswith("callsheet:process:"))
        return {
            "rows": [
                {"key": key, "type": redis.type(key), "ttl": redis.ttl(key), "value": readers[redis.type(key)](key)}
                for key in keys
            ]
        }


def make(version, backend, checkout):
    with tempfile.TemporaryDirectory() as folder, Stage(folder) as stage, Authority() as authority:
        stage.env["PYTHONPATH"] = os.pathsep.join(str(checkout / part) for part in ("server", "connectors", "sandbox"))
        settings = SETTINGS | ({"limits": {"waitMs": 2000}} if version == 2 else {})
        if backend == "redis":
            port = unused_port()
            stage.listening([program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", ""], port)
            settings["store"] = f"redis://127.0.0.1:{port}/0"
        release = Release(stage, authority, settings)
        cases_of_both_formats(release)
        (cases_of_format_1 if version == 1 else cases_of_format_2)(release)
        release.hold("crashed")
        release.client.process.kill()
        release.client.process.wait()
        about = {"commit": COMMITS[version], "made_at": int(time.time()), "url": release.server.entry["url"]}
        about |= {"protected": release.protected, "handle": release.handle, "runs": release.runs}
        dump = redis_dump(settings["store"]) if backend == "redis" else sqlite_dump(stage)
    rows = ",\n".join(map(json.dumps, dump.pop("rows")))
    text = f'{json.dumps(about | dump, indent=1)[:-2]},\n "rows": [\n{rows}\n]}}\n'
    text = text.replace(folder, "/scratch")  # Hints name the config.
    assert not any(str(path) in text for path in (checkout, ROOT, sys.prefix))
    Path(__file__).with_name(f"format{version}_{backend}.json").write_text(text, "utf-8")


def main():
    version = int(sys.argv[1])
    with tempfile.TemporaryDirectory() as checkout:
        archive = subprocess.run(["git", "archive", COMMITS[version]], cwd=ROOT, capture_output=True, check=True)
        subprocess.run(["tar", "-x", "-C", checkout], input=archive.stdout, check=True)
        for backend in ("sqlite", "redis"):
            make(version, backend, Path(checkout))


if __name__ == "__main__":
    main()
