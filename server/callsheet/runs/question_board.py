"""Passes a server's question through the store, when the request that could ask it is not the run's own."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress

from callsheet.core.policy import Caller
from callsheet.core.request import Answer, Elicitation, Relay, RequestEnded
from callsheet.records import questions
from callsheet.runs.context import Services
from callsheet.store.base import Store, StoreError

POLL_S = 0.1


class QuestionBoard:
    """The run's side. Its `relay` leaves a question in the store, and waits there for the answer."""

    def __init__(
        self,
        services: Services,
        caller: Caller,
        on_posted: Callable[[str], Awaitable[None]] | None = None,
        on_job_wanted: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._background = services.store, services.background
        self._caller, self._on_posted, self._on_job_wanted = caller, on_posted, on_job_wanted

    async def relay(self, run: str, elicitation: Elicitation) -> Answer | None:
        store, question_id = self._store, questions.new_id()
        try:
            await questions.post(store, run, self._caller, question_id, elicitation)
            if self._on_posted is not None:
                await self._on_posted(question_id)
            return await self._answer_to(run, question_id)
        except StoreError:
            return None
        finally:
            self._background.spawn(questions.withdraw(store, run, question_id))

    async def _answer_to(self, run: str, question_id: str) -> Answer | None:
        while True:
            await asyncio.sleep(POLL_S)
            with suppress(StoreError):
                text, is_job_wanted = await questions.news_of(self._store, run, question_id)
                if is_job_wanted:
                    self._on_job_wanted()
                if text is not None:
                    answer: Answer | None = json.loads(text)
                    return answer


async def open_questions(store: Store, run: str, caller: Caller, modes: Collection[str]) -> dict[str, Elicitation]:
    """Those that a client with these modes can show. While the store is down there are none."""
    with suppress(StoreError):
        if modes and (standing := await questions.standing_of(store, run, caller)) and standing.open:
            return standing.open_in(modes) if await store.is_alive(standing.process) else {}
    return {}


async def put_to_person(store: Store, run: str, caller: Caller, modes: Collection[str], relay: Relay) -> None:
    """The request's side, in the handshake era. A prompt is taken back if its question closes first."""
    for question_id, elicitation in (await open_questions(store, run, caller, modes)).items():
        asking = asyncio.ensure_future(relay(run, elicitation))
        try:
            while not (await asyncio.wait([asking], timeout=5 * POLL_S))[0]:
                with suppress(StoreError):
                    standing = await questions.standing_of(store, run, caller)
                    if not (standing and question_id in standing.open and await store.is_alive(standing.process)):
                        return
        finally:
            asking.cancel()
        with suppress(StoreError, RequestEnded):  # The question then stays open, and is asked again.
            await questions.give_answers(store, run, caller, {question_id: asking.result()})
        return
