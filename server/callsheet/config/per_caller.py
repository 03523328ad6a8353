"""The entries that each caller has for itself, and what they are for one caller."""

import json
import re
from dataclasses import replace
from typing import Any

from msgspec import Struct

from callsheet.config import nesting
from callsheet.config.entries import connector_of
from callsheet.config.files import remembering
from callsheet.config.model import Config, HttpSettings
from callsheet.config.placeholders import NoCallerValue, for_a_caller
from callsheet_connectors.spec import ConnectorSpec, Endpoint, Misconfigured, Owner, is_exchange

LOCAL = "local"  # the caller on stdio and of the commands, and on an endpoint that asks nobody for a token

_CALLER_PLACEHOLDER = re.compile(r"(?<!\$)\$\{caller:")


class OwnEntry(Struct, frozen=True):
    spec: ConnectorSpec
    lacks: str | None = None  # the setting that this caller would need


def is_per_caller(entry: Any, spec: ConnectorSpec) -> bool:
    """A `perCaller` that is misspelt or unclear counts as true, since the other mistake would share a session."""
    if not isinstance(entry, dict):
        return False
    said = (value for key, value in entry.items() if re.sub("[_-]", "", key.lower()) == "percaller")
    if any(str(value).strip().lower() not in ("false", "0", "none") for value in said):
        return True
    return has_caller_placeholder(entry) or is_exchange(spec)


def own_entry(config: Config, name: str, caller: str, owner: Owner | None) -> OwnEntry:
    """The files that the entry names count as they were when the config was read."""
    assert config.path is not None
    http = config.settings.http
    key = secrets_key(http, caller)
    try:
        with remembering(dict(config.files)), for_a_caller(http.secrets.get(key or "", {})):
            spec = connector_of(name, config.per_caller[name], config.path)
    except NoCallerValue as lack:
        setting = f"http.secrets.{key or caller}.{lack.name}"
        return OwnEntry(ConnectorSpec(name, Misconfigured(f"{setting} is not set.", ""), lazy=True), setting)
    if config.http_problem and has_caller_placeholder(config.per_caller[name]):  # The values are not filled in.
        spec = ConnectorSpec(name, Misconfigured("`callsheet.http` cannot be used.", config.http_problem))
    if isinstance(spec.target, Endpoint) and has_caller_placeholder(spec.target.headers_helper):
        problem = "Its `headersHelper` is a shell command, in which `${caller:NAME}` is not filled in."
        spec = ConnectorSpec(name, Misconfigured(problem, "Put the placeholder in `headers`."))
    if is_exchange(spec) and http.jwt and isinstance(spec.target, Endpoint) and (oauth := spec.target.oauth):
        # A caller's token goes back to its own issuer, unless the entry trusts another with it.
        spec = replace(spec, target=replace(spec.target, oauth=replace(oauth, issuer=oauth.issuer or http.jwt.issuer)))
    return OwnEntry(replace(nesting.with_lineage(spec, config.path), lazy=True, owner=owner))


def has_caller_placeholder(entry: Any) -> bool:
    return _CALLER_PLACEHOLDER.search(json.dumps(entry, default=str)) is not None


def secrets_key(http: HttpSettings, caller: str) -> str | None:
    """How `http.secrets` names a caller. A name in `http.tokens` means that token's holder, and nobody else."""
    kind, _, own_name = caller.partition(":")
    return own_name if kind == "token" else None if caller in http.tokens else caller


def owner_id(http: HttpSettings, caller: str) -> str:
    """A subject means a person only together with its issuer and its claim."""
    is_jwt = http.jwt is not None and caller.startswith("jwt:")
    return json.dumps([caller, http.jwt.issuer, http.jwt.caller_claim] if http.jwt and is_jwt else [caller])
