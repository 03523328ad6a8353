"""The one validated model that every config dialect is read into."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator
from pydantic.alias_generators import to_camel

from callsheet.config.policy_rules import Then, choices_in
from callsheet_connectors.spec import ConnectorSpec

Positive = Annotated[int, Field(gt=0, lt=2**31, strict=True)]
Count = Annotated[int, Field(ge=0, lt=2**31, strict=True)]
Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]  # the characters that OAuth allows
Token = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True)


class JobLimits(Section):
    timeout_ms: Positive = 3_600_000
    call_timeout_ms: Positive = 600_000
    max_host_calls: Positive = 20_000
    max_writes: Count = 2_000


class Limits(Section):
    timeout_ms: Positive = 55_000
    call_timeout_ms: Positive = 30_000
    max_host_calls: Positive = 200
    max_writes: Count = 50
    max_concurrent_calls: Positive = 8
    max_output_bytes: Positive = 20_000
    max_code_bytes: Positive = 1_048_576
    max_result_bytes: Positive = 33_554_432
    memory_mb: Positive = 256
    max_concurrent_runs: Positive = 16
    max_queued_runs: Count = 64
    queue_timeout_ms: Count = 5_000
    max_store_mb: Positive = 512
    max_file_mb: Positive = 1_024
    max_files_mb: Positive = 4_096
    max_jobs: Count = 8
    wait_ms: Positive = 50_000
    question_timeout_ms: Positive = 300_000
    max_caller_processes: Count = 64
    caller_idle_ms: Positive = 600_000
    job: JobLimits = Field(default_factory=JobLimits)


class PolicyRule(Section):
    tool: Token
    args: dict[str, Any] = {}
    then: Then

    @field_validator("args")
    @classmethod
    def _can_be_read(cls, args: dict[str, Any]) -> dict[str, Any]:
        for path, condition in args.items():
            choices_in(path, condition)
        return args


class CallerRule(PolicyRule):
    then: Literal["allow", "ask", "deny"]


class CallerPolicy(Section):
    """The part of a policy that can only take away."""

    writes: Literal["allow", "ask", "deny"] = "allow"
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    rules: tuple[CallerRule, ...] = ()


class PolicySettings(CallerPolicy):
    rules: tuple[PolicyRule, ...] = ()  # type: ignore[assignment]
    read: tuple[str, ...] = ()
    repeat: tuple[str, ...] = ()
    prompts: bool = True


class JwtSettings(Section):
    issuer: str
    audience: str
    jwks_url: str | None = None  # found through the issuer's metadata if left out
    caller_claim: str = "sub"
    scopes: tuple[Scope, ...] = ()  # A token must have them all.


class HttpSettings(Section):
    tokens: dict[str, Token] = Field(default={}, repr=False)
    jwt: JwtSettings | None = None
    policies: dict[str, CallerPolicy] = {}
    secrets: dict[str, dict[str, str]] = Field(default={}, repr=False)  # by caller, then by name
    operator_token: Token | None = Field(default=None, repr=False)
    metrics_token: Token | None = Field(default=None, repr=False)
    public_url: str | None = None
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    max_body_bytes: Positive = 4_194_304

    @property
    def has_callers(self) -> bool:
        """Whether anybody can authenticate."""
        return bool(self.tokens) or self.jwt is not None

    @property
    def has_several_callers(self) -> bool:
        return len(self.tokens) > 1 or self.jwt is not None

    @property
    def base_url(self) -> str | None:
        """`publicUrl`, whether or not it was written with `/mcp`."""
        return self.public_url and self.public_url.rstrip("/").removesuffix("/mcp")


class HistorySettings(Section):
    days: Annotated[int, Field(ge=0, le=3_650, strict=True)] = 0


class Settings(Section):
    """The `callsheet` section."""

    limits: Limits = Field(default_factory=Limits)
    policy: PolicySettings = Field(default_factory=PolicySettings)
    history: HistorySettings = Field(default_factory=HistorySettings)
    unhandled_rejections: Literal["report", "fail"] = "report"
    search: Literal["keywords", "hybrid"] = "keywords"
    search_model: str = "Xenova/all-MiniLM-L6-v2"
    reload: Annotated[bool, Field(strict=True)] = True
    programs: Token | None = None  # a folder, relative to the config
    expose: tuple[str, ...] = ()
    store: str | None = Field(default=None, repr=False)
    store_key: Token | None = Field(default=None, repr=False)
    http: HttpSettings = Field(default_factory=HttpSettings)


@dataclass(frozen=True)
class Config:
    path: Path | None = None
    connectors: tuple[ConnectorSpec, ...] = ()
    settings: Settings = field(default_factory=Settings)
    notices: tuple[str, ...] = ()  # what was skipped or ignored, and why
    http_problem: str | None = None  # such as a token's variable that is not set
    # These entries, as written. Their specs in `connectors` only show what all callers have in common.
    per_caller: Mapping[str, Any] = field(default_factory=dict, repr=False)
    files: Mapping[Path, bytes | None] = field(default_factory=dict, repr=False)  # all that it was read from

    @cached_property
    def scope(self) -> str:
        """Tells this config's callers and saved programs from those of the others that share a user's SQLite.

        It is empty on Redis, where all who share the store are replicas of one endpoint.
        """
        if self.settings.store is not None:
            return ""
        return hashlib.blake2b(os.fsencode(os.path.realpath(self.path) if self.path else ""), digest_size=8).hexdigest()

    @property
    def programs_folder(self) -> Path | None:
        if self.settings.programs is None:
            return None
        named = Path(os.path.expanduser(self.settings.programs))  # noqa: PTH111
        return self.path.parent / named if self.path else named


class ConfigError(Exception):
    """A config that cannot be used. The message names the file, the cause and the fix."""
