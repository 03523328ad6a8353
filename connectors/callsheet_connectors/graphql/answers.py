"""What a GraphQL answer means: the field's value, or a failure and what became of the call."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from callsheet_connectors import large_json
from callsheet_connectors.classify import failure_of
from callsheet_connectors.error_data import error_details, redacted
from callsheet_connectors.faults import Fault, reason_in
from callsheet_connectors.graphql.connections import HEADER, Connections
from callsheet_connectors.graphql.conventions import ALIAS_MARK, USER_ERRORS
from callsheet_connectors.graphql.operations import Operation
from callsheet_connectors.http import rate_limits
from callsheet_connectors.jsontext import decode, encode
from callsheet_connectors.outcomes import Failure, HttpReply

_RATE_LIMIT = re.compile(r"RATE_?LIMIT(?:ED|_?EXCEEDED|_?ERROR)?$|THROTTLED|TOO_?MANY_?REQUESTS")
_UNAUTHENTICATED = re.compile(r"UNAUTHENTICATED|AUTHENTICATION_?(?:ERROR|REQUIRED|FAILED)|INVALID_(?:JWT|TOKEN)")
_NOT_FOUND = re.compile(r"not found|no such|(?:does not|doesn't) exist|could not find", re.IGNORECASE)
_TYPE_OF_AN_ERROR = re.compile(r"(?:Errors?|Failure|Problem|Exception|NotFound|Denied|OperationInfo)$")
_MARKED_KEY = re.compile(rf'{ALIAS_MARK}\w*(?="\s*:)')  # In JSON, only a key's quote can stand before a colon.
_CODES_OF_ABSENCE = ("NOT_FOUND", "NOTFOUND", "RESOURCE_NOT_FOUND", "ENTITY_NOT_FOUND", "RECORD_NOT_FOUND")
_MAX_ERRORS = 3
_SEARCHED_CHARACTERS = 65_536
_PARTIAL = "`details.data` has what did come, if it is small, and .raw(args) all of it. Or select less."


def members_in(body_json: str) -> dict[str, str]:
    """Each as JSON text, so that a large value is not parsed. Anything but an object has none."""
    if not body_json.startswith("{"):
        return {}
    try:
        return {name: str(part, "utf-8") for name, part in large_json.members_of(body_json.encode()).items()}
    except ValueError:
        return {name: encode(part).decode() for name, part in decode(body_json.encode()).items()}


def errors_in(members: Mapping[str, str]) -> list[Any]:
    errors = decode(members.get("errors", "null").encode())
    return errors if isinstance(errors, list) else [errors] * bool(errors)


def codes_of(error: Any) -> list[str]:
    """GitHub has a `type`, AppSync an `errorType`, and most others a `code` among the `extensions`."""
    holders = (
        (each for each in (error.get("extensions"), error) if isinstance(each, dict)) if isinstance(error, dict) else ()
    )
    codes = (holder.get(name) for holder in holders for name in ("code", "type", "errorType", "classification"))
    return [re.sub(r"\W", "_", code[:60]).upper() for code in codes if isinstance(code, str)]


def told(errors: list[Any]) -> str:
    """The first few, each with its place and its code."""
    parts = []
    for error in errors[:_MAX_ERRORS]:
        place = (error.get("path") or error.get("field")) if isinstance(error, dict) else None
        notes = [".".join(map(str, place)) if isinstance(place, list) else place, *codes_of(error)[:1]]
        noted = ", ".join(note for note in notes if note and isinstance(note, str))
        parts.append((reason_in(error) or encode(error).decode()) + f" ({noted})" * bool(noted))
    return "; ".join(parts) + f"; and {len(errors) - _MAX_ERRORS:,} more" * (len(errors) > _MAX_ERRORS)


def fault_of(errors: list[Any], members: Mapping[str, str], headers: Mapping[str, str], *, has_a_value: bool) -> Fault:
    """The status is that which a REST API would give for the same."""
    codes = [code for error in errors for code in codes_of(error)]
    if any(map(_RATE_LIMIT.search, codes)):
        said = members["errors"][:_SEARCHED_CHARACTERS]
        wait_ms = rate_limits.wait_for_quota_ms(headers, said) or _wait_for_points_ms(members.get("extensions", "null"))
        return Fault("refused", "is limiting its rate", told(errors), status=429, retry_after_ms=wait_ms)
    if any(map(_UNAUTHENTICATED.search, codes)) and not has_a_value:
        return Fault("refused", "did not accept the credentials", told(errors), status=401)
    return Fault("refused", "answered with errors", told(errors), status=400)


def _wait_for_points_ms(extensions: str) -> int | None:
    """Shopify says what a query costs, and how fast its points come back."""
    match decode(extensions.encode()):
        case {"cost": {"requestedQueryCost": int(cost) | float(cost), "throttleStatus": dict(status)}}:
            left, rate = status.get("currentlyAvailable"), status.get("restoreRate")
            if isinstance(left, int | float) and isinstance(rate, int | float) and rate > 0 and 0 < cost - left < 10**9:
                return round(1000 * (cost - left) / rate)
    return None


class Answers(Struct, frozen=True):
    connector: str
    redact: Callable[[str], str]
    hint_for_credentials: str

    def judged(self, reply: HttpReply, operation: Operation, *, read_only: bool) -> HttpReply:
        """`reply` has the whole body, and any failure that its status means."""
        members = members_in(_MARKED_KEY.sub("", reply.body_json) if ALIAS_MARK in reply.body_json else reply.body_json)
        value_json = members_in(members.get("data", "")).get(operation.field)
        if errors := errors_in(members):
            failure = self._of_errors(reply, errors, members, value_json, read_only=read_only)
        elif reply.failure is not None:
            failure = _in_graphql_terms(reply.failure, read_only=read_only)
        elif value_json is None:
            hint = "Check that `graphql` in the config is the API's own address."
            fault = Fault(
                "garbled",
                "sent what is no GraphQL answer to this call",
                reply.body_json[:_SEARCHED_CHARACTERS],
                hint=hint,
            )
            failure = failure_of(fault, self.connector, self.redact, sent=True, read_only=read_only)
        elif not operation.is_mutation or (refusal := self._refusal_in(decode(value_json.encode()))) is None:
            headers = {name: text for name, text in reply.headers.items() if name != HEADER}
            if operation.connections:
                headers |= Connections.of(decode(value_json.encode()), operation.connections).as_header()
            return HttpReply.of(reply.status, headers, value_json, reply.size_bytes)
        else:
            failure = refusal
        body_json = encode(redacted(decode(reply.body_json.encode()), self.redact)).decode()
        headers = {name: self.redact(text) for name, text in reply.headers.items() if name != HEADER}
        return HttpReply.of(reply.status, headers, body_json, reply.size_bytes, failure=failure)

    def _of_errors(
        self,
        reply: HttpReply,
        errors: list[Any],
        members: Mapping[str, str],
        value_json: str | None,
        *,
        read_only: bool,
    ) -> Failure:
        """Only an answer with no `data` shows that nothing ran."""
        value = None if value_json is None else decode(value_json.encode())
        fault = fault_of(errors, members, reply.headers, has_a_value=value is not None)
        fault.hint = self.hint_for_credentials if fault.status == 401 else _PARTIAL if value is not None else None
        failure = failure_of(fault, self.connector, self.redact, sent=True, read_only=True)
        by_status = reply.failure
        if by_status is not None and by_status.code != "tool_error" and fault.status == 400:
            failure = replace(
                by_status,
                message=failure.message,
                code="tool_error" if by_status.code == "not_found" else by_status.code,
            )
        elif fault.status == 400:
            failure = replace(failure, code="tool_error")
        if "data" in members or (by_status is not None and by_status.effect == "unknown"):
            failure = replace(failure, effect="unknown") if read_only else _in_doubt(failure)
        shown = {"errors": found["data"]} if (found := error_details(errors[:_MAX_ERRORS], self.redact)) else {}
        is_named_so = any(code in _CODES_OF_ABSENCE for error in errors for code in codes_of(error))
        if value is None and (is_named_so or ("data" in members and _NOT_FOUND.search(failure.message))):
            shown["notFound"] = True
        return replace(failure, details={"status": reply.status} | shown | error_details(value, self.redact))

    def _refusal_in(self, value: Any) -> Failure | None:
        """For a mutation's value. A list of payloads has failed only if each of them has."""
        payloads = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
        refusals = [
            [
                error
                for name, own in each.items()
                if own and USER_ERRORS.search(name)
                for error in (own if isinstance(own, list) else [own])
            ]
            for each in payloads
        ]
        of_error_types = [
            each for each in payloads if _TYPE_OF_AN_ERROR.search(str(each.get("__typename"))) and "id" not in each
        ]
        if not (errors := [error for each in refusals for error in each] or of_error_types):
            return None
        fault = Fault(
            "refused", "refused the mutation" if any(refusals) else "answered with an error", told(errors), status=400
        )
        failure = failure_of(fault, self.connector, self.redact, sent=True, read_only=True)
        failure = replace(failure, code="tool_error", details=error_details(value, self.redact))
        return failure if all(refusals) else _in_doubt(failure)


def _in_doubt(failure: Failure) -> Failure:
    hint = "The mutation may have run before the error. Check with a read before you make it again."
    return Failure("outcome_unknown", failure.message, "unknown", hint, details=failure.details)


def _in_graphql_terms(failure: Failure, *, read_only: bool) -> Failure:
    """A 404 is about the endpoint, and says nothing of the thing that was asked for."""
    if failure.code == "not_found":
        return replace(failure, code="connector_call_failed", hint="Check the address in `graphql` in the config.")
    return unless_applied(
        replace(failure, hint=failure.hint and failure.hint.replace("`baseUrl`", "`graphql`")), read_only=read_only
    )


def unless_applied(failure: Failure, *, read_only: bool) -> Failure:
    """A REST API's 200 shows that a write was applied. Here only the body does, so without it the write is in doubt."""
    if failure.effect != "applied" or read_only:
        return failure
    return _in_doubt(replace(failure, message=failure.message.removeprefix("The write was applied. ")))
