"""A real Gitea on loopback, with one user. `python -m tests.kit.gitea` starts one and prints its entry."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tests.kit.outside import program
from tests.kit.stage import Stage, unused_port

USER = "tester"

_NOBODY = 65534
_SETTINGS = """RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
PATH = {home}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[indexer]
ISSUE_INDEXER_TYPE = db
[attachment]
ALLOWED_TYPES = */*
[actions]
ENABLED = false
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
"""


@contextlib.contextmanager
def gitea():
    """Gives its config entry. Gitea will not run as root, so root runs a copy as nobody, in a folder of its own."""
    installed, port = Path(program("gitea")), unused_port()
    with tempfile.TemporaryDirectory(prefix="gitea-") as home, Stage(home) as stage:
        settings = stage.new_file(".ini", _SETTINGS.format(port=port, home=home))
        options = {"env": {"HOME": home, "PATH": f"{installed.parent}{os.pathsep}{os.defpath}", "USER": "nobody"}}
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            installed = shutil.copy(installed, home)
            options |= {"user": _NOBODY, "group": _NOBODY, "extra_groups": []}
            for path in (home, settings):
                os.chown(path, _NOBODY, _NOBODY)
        argv = [installed, "--work-path", home, "--config", settings]
        account = ["--username", USER, "--email", "tester@example.com", "--random-password"]
        for words in (
            ["migrate"],
            ["admin", "user", "create", *account, "--must-change-password=false", "--access-token"],
        ):
            done = stage.finish([*argv, *words], **options)
            assert done.returncode == 0, done.out + done.err
        token = re.search(r"\b[0-9a-f]{40}\b", done.out)[0]
        stage.listening([*argv, "web"], port, **options)
        yield {"openapi": f"http://127.0.0.1:{port}/swagger.v1.json", "headers": {"Authorization": f"token {token}"}}


if __name__ == "__main__":
    with gitea() as entry:
        print(json.dumps({"mcpServers": {"gitea": entry}}), flush=True)
        print("It runs until its input ends.", file=sys.stderr)
        sys.stdin.read()
