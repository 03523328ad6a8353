"""Whether a refusal is a rate limit, and how long to wait. A time of day is measured from the server's own clock."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

Headers = Mapping[str, str]  # whose names can be given in lower case

_LONGEST_WAIT_S = 365 * 24 * 3600
_EPOCH_FROM_S = 10**9  # A later reset than this is a date, not a wait.
_REMAINING = re.compile(r".*rate-?limit.*-remaining.*")
_SPENT_QUOTA = re.compile(r"\b(?:r|remaining)=0\b[^\"]*?\b(?:t|reset)=(\d+)")  # in the IETF's `RateLimit`
_NUMBER = r"\d{1,19}(?:\.\d*)?"
_UNITS_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION = re.compile(rf"({_NUMBER})(ms|s|m|h)")
_WAIT_IN_A_BODY = re.compile(rf'"retry_?(?:after|delay)"\s*:\s*"?({_NUMBER})', re.IGNORECASE)
_SAYS_SO = re.compile(
    r"rate.?limit(?:ed\b|[^\"/]{0,40}(?:exceed|reached))|(?:exceed|reached|hit |trigger)[^\"/]{0,40}rate.?limit"
    r"|too.?many.?requests|throttl(?:ed|ingexception)|abuse detection|request.?limit.?(?:exceeded|reached)"
    r"|resource.?exhausted|rate.?exceeded|(?:queries|requests) per (?:second|minute)",
    re.IGNORECASE,
)


def is_told_in(headers: Headers, body: str) -> bool:
    """For a 403, which some large APIs give in place of a 429."""
    return "retry-after" in headers or bool(_resets_of_spent_quotas(headers)) or _SAYS_SO.search(body) is not None


def retry_after_ms(headers: Headers) -> int | None:
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if name in headers:
            return _wait_ms(f"{headers[name].strip()}ms", headers)
    return _wait_ms(headers.get("retry-after", ""), headers)


def wait_for_quota_ms(headers: Headers, body: str = "") -> int | None:
    """None if no time is named that is still to come, so that the caller backs off."""
    resets = [_wait_ms(reset, headers) or 0 for reset in _resets_of_spent_quotas(headers)]
    in_body = _wait_ms(found[1], headers) if (found := _WAIT_IN_A_BODY.search(body)) else None
    return retry_after_ms(headers) or max(resets, default=0) or in_body or None


def _resets_of_spent_quotas(headers: Headers) -> list[str]:
    """One that names no time gives an empty text."""
    resets: list[str] = _SPENT_QUOTA.findall(headers.get("ratelimit", ""))
    for written, value in headers.items():
        if _REMAINING.fullmatch(name := written.lower()) and re.fullmatch(r"0(?:\.0*)?", value.strip()):
            names = (name.replace("remaining", each) for each in ("reset-after", "reset"))
            resets.append(next((headers[each] for each in names if each in headers), ""))
    return resets


def _wait_ms(text: str, headers: Headers) -> int | None:
    """The text gives seconds, a duration such as 1m30s, seconds or milliseconds since 1970, or a date."""
    moment_s = _moment_s(text := text.strip())
    if re.fullmatch(_NUMBER, text) and float(text) <= _EPOCH_FROM_S:
        seconds = float(text)
    elif text and not _DURATION.sub("", text):
        seconds = sum(float(number) * _UNITS_S[unit] for number, unit in _DURATION.findall(text))
    elif moment_s is not None:
        seconds = moment_s - (_moment_s(headers.get("date", "")) or time.time())
    else:
        return None
    return round(1000 * min(max(seconds, 0), _LONGEST_WAIT_S))


def _moment_s(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text) / (1000 if float(text) > 1000 * _EPOCH_FROM_S else 1)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            date = parse(text)
            return (date if date.tzinfo else date.replace(tzinfo=UTC)).timestamp()
    return None
