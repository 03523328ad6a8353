"""The semantic half of hybrid search. The model loads and works on a thread of its own; a search waits only briefly."""

import asyncio
import logging
import queue
import re
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from callsheet.catalog.tool import Tool

if TYPE_CHECKING:
    from callsheet.catalog.embedder import Embedder

logger = logging.getLogger(__name__)

_HUB_SILENCE_S = 4
_POLL_S = 0.02
_PATIENCE_S = 30  # from when the work began, so that a long wait falls on the first searches alone
_HEAD_START_S = 1  # for the connectors and the first run, unless a search comes sooner
_MAX_TEXT_LENGTH = 1_500


class NotReady(Exception):
    """The message says why the model cannot help just now."""


class Embedding(Struct, frozen=True, eq=False, weakref=True):
    tools: Sequence[Tool]
    vectors: Future[Any]
    began_at: float


class Meanings:
    def __init__(self, model: str, cache_folder: Path) -> None:
        self._model, self._cache_folder = model, cache_folder
        self._embedder: Embedder | None = None
        self._failure: str | None = None
        self._percent: int | None = None
        self._gives_up_on_hub_at = float("inf")
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = queue.SimpleQueue()
        self._is_closed = False
        self._is_wanted = threading.Event()
        # A daemon, because a download cannot be interrupted and must not hold up the exit.
        self._thread = threading.Thread(target=self._work, name="embedder", daemon=True)
        self._loaded: Future[Any] = Future()
        self._jobs.put((self._load, self._loaded))

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._is_closed = True
        self._jobs.put(None)
        self._is_wanted.set()

    def embed_soon(self, tools: Sequence[Tool]) -> Embedding:
        """The work is dropped if nothing holds the embedding any longer."""
        embedding = Embedding(tools, Future(), time.monotonic())
        holder = weakref.ref(embedding)

        def is_outdated() -> bool:
            return self._is_closed or holder() is None

        def embed() -> Any:
            return self._embedder.embed_all(list(map(_texts_of, tools)), is_outdated) if self._embedder else None

        self._jobs.put((embed, embedding.vectors))
        return embedding

    async def status(self, wait_s: float) -> str | None:
        """Why the model is of no use, once it has loaded or failed to."""
        await asyncio.wait([asyncio.wrap_future(self._loaded)], timeout=wait_s)
        return self._failure or (None if self._loaded.done() else self._progress())

    async def similarities(self, wanted: Sequence[Embedding], query: str) -> dict[Tool, float]:
        """Each tool's cosine with the query. Raises NotReady."""
        self._is_wanted.set()
        for each in wanted:
            give_up_at = each.began_at + _PATIENCE_S
            while not each.vectors.done() and time.monotonic() < min(give_up_at, self._gives_up_on_hub_at):
                await asyncio.sleep(_POLL_S)
        if self._failure or self._embedder is None or not all(each.vectors.done() for each in wanted):
            raise NotReady(self._failure or self._progress())
        asked = (await asyncio.to_thread(self._embedder.embed, [query[:_MAX_TEXT_LENGTH]]))[0]
        found: dict[Tool, float] = {}
        for each in wanted:
            if (vectors := each.vectors.result()) is not None:
                found.update(zip(each.tools, (vectors @ asked).tolist(), strict=True))
        return found

    def _progress(self) -> str:
        if self._embedder is not None:
            return "The model is still reading the catalog."
        if self._percent == 0:
            return "The model's download has not begun. If this lasts, check the network."
        return "The model is still loading." if self._percent is None else f"The model is {self._percent}% downloaded."

    def _work(self) -> None:
        self._is_wanted.wait(_HEAD_START_S)
        while not self._is_closed and (item := self._jobs.get()) is not None:
            job, future = item
            result = None
            try:
                result = job()
            except ImportError:
                self._fail("It needs the `semantic` extra. In Callsheet's checkout: pip install '.[semantic]'")
            except Exception as error:
                reason = error if type(error) is FileNotFoundError else type(error).__name__
                self._fail(f"The model {self._model} cannot be loaded ({reason}). Check the network, or `searchModel`.")
            future.set_result(result)

    def _load(self) -> None:
        from callsheet.catalog.embedder import Embedder

        self._embedder = Embedder(self._model, self._cache_folder, self._note_progress)

    def _note_progress(self, percent: int) -> None:
        if self._percent is None or percent // 20 > self._percent // 20:
            logger.warning("Downloading %s for hybrid search: %d%%", self._model, percent)
        self._percent = percent
        self._gives_up_on_hub_at = float("inf") if percent >= 100 else time.monotonic() + _HUB_SILENCE_S

    def _fail(self, why: str) -> None:
        self._failure, self._embedder = why, None
        logger.warning("Hybrid search falls back on keywords. %s", why)


def _texts_of(tool: Tool) -> tuple[str, str]:
    """All that is said of a tool, and its first sentence, which a long description would otherwise drown."""
    words = re.sub(r"[_./-]+|(?<=[a-z])(?=[A-Z])", " ", tool.name)
    whole = f"{words}: {tool.description or tool.title}"[:_MAX_TEXT_LENGTH]
    return whole, whole.partition(". ")[0]
