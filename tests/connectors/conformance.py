"""Runs the official conformance suite's client scenarios through Callsheet's connectors, one at a time.

python -m tests.connectors.conformance [PART OF A NAME]
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.kit.outside import node, npm_package, on_loopback

# Each needs something that Callsheet does not do. CONTRIBUTING.md gives the reasons.
UNSUPPORTED = {
    "auth/dpop",
    "auth/dpop-nonce",
    "auth/enterprise-managed-authorization",
    "auth/wif-jwt-bearer",
}


def suite(*words):
    script = npm_package("@modelcontextprotocol/conformance") / "dist" / "index.js"
    with tempfile.TemporaryDirectory() as folder:
        argv = [node(22), script, *words]
        return subprocess.run(
            argv, env=os.environ | on_loopback(), cwd=folder, capture_output=True, text=True, timeout=90, check=False
        )


def run_scenario(name):
    return suite(
        "client",
        "--scenario",
        name,
        "--command",
        f"{sys.executable} {Path(__file__).with_name('conformance_client.py')}",
    )


def main():
    names = re.findall(r"^  - (\S+)", suite("list", "--client").stdout, re.MULTILINE)
    passed = {}
    for name in (name for name in names if "".join(sys.argv[1:]) in name):
        passed[name] = run_scenario(name).returncode == 0
        print(f"{'pass' if passed[name] else 'unsupported' if name in UNSUPPORTED else 'FAIL':12}{name}", flush=True)
    auth = [ok for name, ok in passed.items() if name.startswith("auth/")]
    print(f"{sum(passed.values())} of {len(passed)} pass; of those for auth, {sum(auth)} of {len(auth)}.")
    sys.exit(any(not ok and name not in UNSUPPORTED for name, ok in passed.items()))


if __name__ == "__main__":
    main()
