"""Puts a dump of `make.py` back into a store, as if its release had stopped a moment ago."""

import contextlib
import hashlib
import json
import re
import sqlite3
import time
from pathlib import Path

from redis import Redis

_TIME = re.compile(r"(?<![\w.])\d{10}(?=(?:\d{3}|\d{6})?\b)")  # the seconds of a time in any unit
_LONGEST_LIFE_S = 31 * 86_400


class Released:
    def __init__(self, version, settings, home, url):
        """`url` is that of the server which takes the place of the one that the release called."""
        self.version, self.chosen, self._file = version, settings, home / "store.sqlite3"
        text = Path(__file__).with_name(f"format{version}_{'redis' if settings else 'sqlite'}.json").read_text()
        made = json.loads(text)
        for name_of in (lambda url: ["url", url], lambda url: ["s", url, None, []]):  # a server, and its listing
            text = text.replace(_digest(name_of(made["url"])), _digest(name_of(url)))
        self.dump = json.loads(_brought_forward(text, made["made_at"]))
        self.runs = {name: each["run"] for name, each in self.dump["runs"].items()}
        self.codes = {name: each["code"] for name, each in self.dump["runs"].items()}
        self.settings = settings | {"storeKey": "key", "policy": {"ask": ["gated.write"]}}
        (self._load_redis if settings else self._load_sqlite)()

    def redis(self):
        return Redis.from_url(self.chosen["store"], decode_responses=True)

    def sqlite(self):
        return contextlib.closing(sqlite3.connect(self._file, isolation_level=None))

    def _load_sqlite(self):
        self._file.parent.mkdir(exist_ok=True)
        with self.sqlite() as db:
            db.executescript(";".join(["BEGIN", *self.dump["schema"]]))
            for each in self.dump["rows"]:
                row, fields = each["row"], each["fields"].items()
                db.execute(f"INSERT INTO documents VALUES ({', '.join('?' * len(row))})", row)
                db.executemany("INSERT INTO fields VALUES (?, ?, ?)", [(row[0], *field) for field in fields])
            db.execute(f"PRAGMA user_version = {self.dump['user_version']}")
            db.execute("COMMIT")

    def _load_redis(self):
        with self.redis() as redis:
            writers = {
                "string": redis.set,
                "zset": redis.zadd,
                "hash": lambda key, value: redis.hset(key, mapping=value),
            }
            for row in self.dump["rows"]:
                writers[row["type"]](row["key"], row["value"])
                if row["ttl"] > 0:
                    redis.expire(row["key"], row["ttl"])


def _brought_forward(text, made_at):
    age_s = int(time.time()) - made_at

    def moved(found):
        return str(int(found[0]) + age_s) if abs(int(found[0]) - made_at) < _LONGEST_LIFE_S else found[0]

    return _TIME.sub(moved, text)


def _digest(value):
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=16).hexdigest()
