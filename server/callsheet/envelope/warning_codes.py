"""The code of every warning that an envelope can have."""

from typing import Literal

WarningCode = Literal[
    "budget_exceeded",
    "outcome_unknown",
    "write_looks_failed",
    "write_ignored",
    "conflict",
    "not_undone",
    "changes_not_shown",
    "writes_skipped",
    "not_sent_again",
    "unmatched_writes",
    "stale_reads",
    "state_changed",
    "settle_ignored",
    "program_changed",
    "not_saved",
    "not_stored",
    "question_unanswered",
    "more_pages",
    "blocks_dropped",
    "timers_dropped",
    "connector_starting",
    "search_fallback",
    "config_stale",
]
