"""What every run of one gateway shares."""

from dataclasses import dataclass

from callsheet.config.model import Settings
from callsheet.runs.background import Background
from callsheet.runs.directory import Directory
from callsheet.runs.records import Records
from callsheet.runs.telemetry import Observer
from callsheet.store.base import Store
from callsheet_sandbox.pool import Pool


@dataclass(frozen=True, slots=True)
class Services:
    settings: Settings
    store: Store
    background: Background
    records: Records
    directory: Directory
    pool: Pool
    observer: Observer
    page_url: str | None  # of the operator page, if this process serves one
