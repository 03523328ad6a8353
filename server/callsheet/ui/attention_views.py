"""The Attention screen, and taking items off it."""

from starlette.requests import Request
from starlette.responses import Response

from callsheet.history import attention
from callsheet.ui.addresses import redirect_to
from callsheet.ui.frame import OPERATOR, Frame

_ITEMS_PER_PAGE = 50


class AttentionViews:
    def __init__(self, frame: Frame) -> None:
        self._frame, self._store = frame, frame.store

    async def attention(self, request: Request) -> Response:
        before = request.query_params.get("before") or None
        found = await attention.listed(self._store, _ITEMS_PER_PAGE, before)
        return await self._frame.page(request, "attention.html", found=found, before=before)

    async def dismiss(self, request: Request) -> Response:
        await attention.dismiss(self._store, request.query_params.getlist("run")[:_ITEMS_PER_PAGE], by=OPERATOR)
        return redirect_to("/attention")
