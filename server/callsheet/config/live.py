"""The config that is in force, in a process whose config file can be saved again."""

from collections.abc import Callable
from typing import TypeVar, cast

from callsheet.config.model import Config, Settings

T = TypeVar("T")

_NEED_A_RESTART = ("store", "store_key", "search", "search_model")  # They shape what a process opens at its start.


class LiveConfig:
    def __init__(self, config: Config) -> None:
        self.config = config  # It is replaced whole, so `is` tells whether anything has changed.
        self.staleness: str | None = None  # why the file is not, or not wholly, what is in force
        self.followers: list[Callable[[], None]] = []  # Each is called just after `config` is replaced.
        self._derived: dict[object, object] = {}

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def derived(self, make: Callable[[Config], T]) -> T:
        """It is made once for each config."""
        if make not in self._derived:
            self._derived[make] = make(self.config)
        return cast(T, self._derived[make])

    def replace(self, config: Config) -> None:
        self.config, self._derived = config, {}
        for follower in self.followers:
            follower()


def without_a_restart(saved: Settings, in_force: Settings) -> tuple[Settings, list[str]]:
    """The saved settings as far as they can take effect now, and the names of those that cannot."""
    kept = {key: old for key in _NEED_A_RESTART if (old := getattr(in_force, key)) != getattr(saved, key)}
    held_back = [Settings.model_fields[key].alias or key for key in kept]
    if saved.limits.max_store_mb != in_force.limits.max_store_mb:
        kept["limits"] = saved.limits.model_copy(update={"max_store_mb": in_force.limits.max_store_mb})
        held_back.append("limits.maxStoreMb")
    return saved.model_copy(update=kept), held_back
