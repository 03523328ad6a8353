"""Receipts and their counts, which are nothing but a view of the entries."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping

from callsheet.envelope.envelope import Receipt
from callsheet.rules.entry import Entry
from callsheet.rules.epoch import Epoch

_SHOWN = ("applied", "failed", "unknown", "conflict", "replayed", "skipped")


def status_of(entry: Entry, epoch: Epoch) -> str | None:
    """An inherited write is `replayed` if it was applied, and is left out if it failed. Any other keeps its status."""
    if entry.conflict:
        return "conflict"
    status = entry.write_status
    if status is None or status == "unknown" or not epoch.inherits(entry):
        return status
    return "replayed" if status == "applied" else None


def receipts_of(entries: Iterable[Entry], epoch: Epoch, unmatched: Container[int] = ()) -> list[Receipt]:
    """`unmatched` has the entries of the recorded writes that the program did not make again."""
    receipts = [
        Receipt(entry.name, status, entry.args_json, entry.write_id or 0, entry.only_looks_failed, entry.conflict)
        for entry in entries
        if (status := status_of(entry, epoch)) and not (status == "replayed" and entry.number in unmatched)
    ]
    return sorted(receipts, key=lambda receipt: receipt.id)


def counts_of(receipts: Iterable[Receipt], spared_by_retry: int = 0, skipped: int = 0) -> dict[str, int]:
    others = Counter(replayed=spared_by_retry, skipped=skipped)
    return in_order(Counter(receipt.status for receipt in receipts) + others)


def in_order(counts: Mapping[str, int]) -> dict[str, int]:
    return {status: counts[status] for status in _SHOWN if counts.get(status, 0) > 0}
