"""The stored form of the run log. The names in this file are the format, whatever the classes call their fields.

A run's document has `summary`, and its calls in groups as `calls:0`, `calls:1` and so on. Names that the first
format lacked are read with a default.
"""

from typing import Any

from callsheet.records.log_rows import Row, Settlement, Summary


def encode_summary(summary: Summary) -> dict[str, Any]:
    return {
        "run": summary.run,
        "caller": summary.caller,
        "process": summary.process,
        "began_at": summary.began_at,
        "read_only": summary.read_only,
        "code_bytes": summary.code_bytes,
        "state": summary.state,
        "duration_ms": summary.duration_ms,
        "code": summary.code,
        "resumed": summary.resumed,
        "calls": summary.calls,
        "writes": summary.writes,
        "tool_bytes": summary.tool_bytes,
        "agent_bytes": summary.agent_bytes,
        "job": summary.is_job,
        "settled": [
            {"id": each.write_id, "tool": each.tool, "status": each.status, "by": each.by, "at": each.at}
            for each in summary.settled
        ],
    }


def decode_summary(stored: dict[str, Any]) -> Summary:
    return Summary(
        run=stored["run"],
        caller=stored["caller"],
        process=stored["process"],
        began_at=stored["began_at"],
        read_only=stored["read_only"],
        code_bytes=stored["code_bytes"],
        state=stored["state"],
        duration_ms=stored["duration_ms"],
        code=stored["code"],
        resumed=stored["resumed"],
        calls=stored["calls"],
        writes=stored["writes"],
        tool_bytes=stored["tool_bytes"],
        agent_bytes=stored["agent_bytes"],
        is_job=stored.get("job", False),
        settled=[
            Settlement(each["id"], each["tool"], each["status"], each["by"], each["at"])
            for each in stored.get("settled", ())
        ],
    )


def encode_row(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "began_ms": row.began_ms,
        "args_bytes": row.args_bytes,
        "sent_ms": row.sent_ms,
        "ended_ms": row.ended_ms,
        "result_bytes": row.result_bytes,
        "code": row.code,
        "write": row.write,
        "replayed": row.replayed,
        "entry": row.entry,
        "write_id": row.write_id,
    }


def decode_row(stored: dict[str, Any]) -> Row:
    return Row(
        name=stored["name"],
        began_ms=stored["began_ms"],
        args_bytes=stored["args_bytes"],
        sent_ms=stored["sent_ms"],
        ended_ms=stored["ended_ms"],
        result_bytes=stored["result_bytes"],
        code=stored["code"],
        write=stored["write"],
        replayed=stored["replayed"],
        entry=stored.get("entry"),
        write_id=stored.get("write_id"),
    )
