"""The stored form of the run log. The names in this file are the format, whatever the classes call their fields.

A run's document has `summary`, and its calls in groups as `calls:0`, `calls:1` and so on. Others add to it:
`successor` is the run that resumed it, and `settled:ID` is a person's word on a write. Names that the first format
lacked are read with a default.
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
        "settled": [encode_settlement(each) for each in summary.settled],
        "client": summary.client,
        "tools": summary.tools,
        "follows_prompt": summary.follows_prompt,
        "open_calls": summary.open_calls,
        "writes_in_flight": summary.writes_in_flight,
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
        settled=[decode_settlement(each) for each in stored.get("settled", ())],
        client=stored.get("client"),
        tools=stored.get("tools", []),
        follows_prompt=stored.get("follows_prompt", False),
        open_calls=stored.get("open_calls", 0),
        writes_in_flight=stored.get("writes_in_flight", 0),
    )


def encode_settlement(settlement: Settlement) -> dict[str, Any]:
    write = {"id": settlement.write_id, "tool": settlement.tool}
    return write | {"status": settlement.status, "by": settlement.by, "at": settlement.at}


def decode_settlement(stored: dict[str, Any]) -> Settlement:
    return Settlement(stored["id"], stored["tool"], stored["status"], stored["by"], stored["at"])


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
        "asked_ms": row.asked_ms,
        "decided_ms": row.decided_ms,
        "planned": row.is_planned,
        "denied_by": row.denied_by,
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
        asked_ms=stored.get("asked_ms"),
        decided_ms=stored.get("decided_ms"),
        is_planned=stored.get("planned", False),
        denied_by=stored.get("denied_by"),
    )
