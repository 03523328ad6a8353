"""Templates and the headers that go with them. Everything that a template is given stays text."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from callsheet.core.text import visible
from callsheet.history import events, outlook, plan_summary, plan_text, run_details, run_text
from callsheet.rules.epoch import chain_of
from callsheet.ui import marked_words
from callsheet.ui import values as shown_values
from callsheet.ui.addresses import at, connector_key, for_anyone


@cache
def asset(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text("utf-8")


@cache
def security_headers() -> dict[str, str]:
    # The sign-in form has its styles and its script inline, since no file is served to someone who has not signed in.
    styles, script = (
        base64.b64encode(hashlib.sha256(asset(name).encode()).digest()).decode() for name in ("page.css", "locked.js")
    )
    policy = (
        f"default-src 'none'; script-src 'self' 'sha256-{script}'; style-src 'self' 'sha256-{styles}'; "
        "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return {
        "content-security-policy": policy,
        "x-content-type-options": "nosniff",
        "referrer-policy": "same-origin",
        "cross-origin-resource-policy": "same-origin",
        "cache-control": "no-store",
    }


def render(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    page = _environment().get_template(template).render(form_token=request.scope.get("form_token"), **values)
    return HTMLResponse(page, status)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: visible(value) if type(value) is str else "" if value is None else value,
    )
    environment.globals["inline_styles"] = Markup(asset("page.css"))
    environment.globals["locked_script"] = Markup(asset("locked.js"))
    environment.globals |= {
        "at": at,
        "for_anyone": for_anyone,
        "connector_key": connector_key,
        "outlook": outlook,
        "conflict_in": run_details.conflict_in,
        "LEFT": plan_text.LEFT,
        "CANNOT": plan_text.CANNOT,
        "NAMED_ODD_ONES": plan_text.NAMED_ODD_ONES,
    }
    environment.filters |= {
        "size": run_text.size_text,
        "duration": run_text.duration_text,
        "lines": run_text.lines_of,
        "write_counts": run_text.write_counts,
        "progress": run_text.progress_text,
        "decision": run_text.decision_text,
        "settlement": events.settlement_text,
        "reasons": outlook.reasons_of,
        "shown_standing": run_text.shown_standing,
        "groups": plan_text.groups_of,
        "notes": plan_text.notes_of,
        "standing": plan_text.standing_text,
        "summary": plan_summary.summary_of,
        "odd_ones": plan_summary.odd_ones,
        "marked_values": marked_words.marked_values,
        "marked_lines": marked_words.marked_lines,
        "follows": plan_text.follower_text,
        "shown": shown_values.shown,
        "arguments": shown_values.arguments_in,
        "counted": run_text.counted,
        "instant": lambda seconds: datetime.fromtimestamp(seconds, UTC),
    }
    environment.tests["run_id"] = chain_of
    return environment
