"""Invoices, as a plain REST API with a description at /openapi.yaml: `python -m callsheet.demo.billing [PORT]`."""

import random
import sys
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from callsheet.demo.tracker import CUSTOMERS

_INVOICES = 600
_PER_PAGE = 50
_PORT = 8780


class _Billing:
    def __init__(self) -> None:
        chance = random.Random(5)
        self._invoices: dict[int, dict[str, Any]] = {
            number: {
                "id": number,
                "customer_id": chance.randint(1, CUSTOMERS),
                "amount": chance.randint(2, 900) * 10,
                "status": chance.choices(("paid", "open", "overdue"), (6, 2, 2))[0],
                "reminders": [],
            }
            for number in range(1, _INVOICES + 1)
        }
        self._answers: dict[str, Response] = {}  # by idempotency key

    async def list_invoices(self, request: Request) -> Response:
        status, page = request.query_params.get("status"), request.query_params.get("page", "1")
        if not page.isdecimal() or len(page) > 9 or int(page) < 1:
            return _problem(400, "`page` must be a whole number from 1.")
        found, end = (
            [each for each in self._invoices.values() if status in (None, each["status"])],
            int(page) * _PER_PAGE,
        )
        link = {"link": f'<{request.url.include_query_params(page=int(page) + 1)}>; rel="next"'}
        return JSONResponse(found[end - _PER_PAGE : end], headers=link if end < len(found) else None)

    async def get_invoice(self, request: Request) -> Response:
        invoice = self._invoices.get(request.path_params["id"])
        return JSONResponse(invoice) if invoice else _problem(404, "There is no such invoice.")

    async def send_reminder(self, request: Request) -> Response:
        try:
            text = (await request.json())["text"]
        except (ValueError, TypeError, KeyError):
            return _problem(400, 'Send JSON such as {"text": "Please pay."}.')
        if (key := request.headers.get("idempotency-key", "")) in self._answers:
            return self._answers[key]
        if (invoice := self._invoices.get(request.path_params["id"])) is None:
            return _problem(404, "There is no such invoice.")
        invoice["reminders"].append(str(text))
        answer = JSONResponse(invoice, 201)
        if key:
            self._answers[key] = answer
        return answer


def http_app() -> Starlette:
    billing, description = _Billing(), files(__package__).joinpath("billing.yaml").read_bytes()
    return Starlette(
        routes=[
            Route("/openapi.yaml", lambda _: Response(description, media_type="application/yaml")),
            Route("/v1/invoices", billing.list_invoices),
            Route("/v1/invoices/{id:int}", billing.get_invoice),
            Route("/v1/invoices/{id:int}/reminders", billing.send_reminder, methods=["POST"]),
        ]
    )


def _problem(status: int, message: str) -> Response:
    return JSONResponse({"message": message}, status)


if __name__ == "__main__":
    import uvicorn

    uvicorn.run(http_app(), host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else _PORT)
