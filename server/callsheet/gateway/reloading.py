"""Puts a saved config into force: all of it, or if it is broken, none of it."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace

from callsheet.config.files import Files
from callsheet.config.live import without_a_restart
from callsheet.config.load import read_config
from callsheet.config.model import Config, ConfigError
from callsheet.config.watching import can_be_read_again, contents_of, wait_for_change
from callsheet.core.tasks import describe_bug
from callsheet.gateway.opening import Resources

logger = logging.getLogger(__name__)

# Given a saved config, it says what of it needs a restart. It raises ConfigError if the config cannot be used here.
Review = Callable[[Config], list[str]]


def follow_config(resources: Resources, review: Review = lambda _: []) -> None:
    """For a process that serves. It ends when the resources close, or when a saved config says `"reload": false`."""
    config = resources.live.config
    if config.settings.reload and config.path is not None and can_be_read_again(config.path):
        resources.background.spawn(_Reloader(resources, review).follow(), is_optional=True)


class _Reloader:
    def __init__(self, resources: Resources, review: Review) -> None:
        self._live, self._directories, self._review = resources.live, resources.directories, review
        files = self._live.config.files
        self._read_once: Files = {path: data for path, data in files.items() if not can_be_read_again(path)}
        self._watched: Files = {path: data for path, data in files.items() if path not in self._read_once}

    async def follow(self) -> None:
        while self._live.settings.reload:
            await wait_for_change(self._watched)
            try:
                await self._reload()
            except ConfigError as error:
                self._set_staleness(f"The saved config cannot be used, so the one before it is still in force. {error}")
            except Exception as bug:
                self._set_staleness(f"The saved config was not put into force. {describe_bug(bug)}")

    async def _reload(self) -> None:
        """Raises ConfigError."""
        path = self._live.config.path
        assert path is not None
        files = dict(self._read_once)
        try:
            saved = await asyncio.to_thread(read_config, path, files)
        finally:  # Whatever was read is what a later save must differ from, even if it was of no use.
            self._watched = {file: data for file, data in files.items() if file not in self._read_once}
        if contents_of(self._watched) != self._watched:  # It is being saved again, and may have been caught halfway.
            self._watched = dict.fromkeys(self._watched, b"\0 not read yet")
            return
        settings, held_back = without_a_restart(saved.settings, self._live.settings)
        held_back += self._review(saved)
        if _meaning_of(saved := replace(saved, settings=settings)) != _meaning_of(self._live.config):
            await self._directories.put_into_force(saved)
            logger.info("The config was read again.")
            for notice in saved.notices:
                logger.info("%s", notice)
        needs = f"The saved config is in force, except for what needs a restart: {', '.join(held_back)}."
        self._set_staleness(needs if held_back else None)

    def _set_staleness(self, staleness: str | None) -> None:
        if staleness is not None and staleness != self._live.staleness:
            logger.warning("%s", staleness)
        self._live.staleness = staleness


def _meaning_of(config: Config) -> object:
    """A client's own file is saved all the time, for reasons of the client's. A limit that is set binds jobs too."""
    named_files = {path: data for path, data in config.files.items() if path != config.path}
    return replace(config, files=named_files), config.settings.model_dump(exclude_unset=True)
