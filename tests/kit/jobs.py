"""Programs for jobs, and following a job through a client."""

import json

from tests.kit.clients import WebClient

SOON = {"waitMs": 100}  # limits under which the first answer comes at once
HELD_READ = "await tools.s.write({n: 1}); await tools.s.read({hold: 1}); await tools.s.write({n: 2}); return 'done'"
HELD_WRITE = "for (const n of [1, 2, 3]) await tools.s.write({n, ...(n === 2 && {hold: 1})}); return 'done'"


def wait(client, run=None, **arguments):
    return json.loads(client.call("wait_for_run", run=run, **arguments)["content"][0]["text"])


def end_of(client, answer):
    while "ok" not in answer:
        answer = wait(client, answer["run"], wait_ms=1000)
    return answer


def statuses(envelope):
    return {receipt["args"]["n"]: receipt["status"] for receipt in envelope["receipts"]}


def jobs_on(replica, state="running"):
    """What the replica's metrics count."""
    lines = WebClient(replica.port).fetch("/metrics")[2].splitlines()
    return float(next(line for line in lines if line.startswith(f'callsheet_jobs{{state="{state}"}}')).split()[-1])
