"""Loads the Lua scripts of a Redis store."""

from importlib.resources import files
from typing import Any

from callsheet.store.redis_keys import PREFIX


def script(redis: Any, name: str) -> Any:
    return redis.register_script(_text_of(name))


def counting_script(redis: Any, name: str) -> Any:
    """For a script that changes or erases documents, and so needs the functions of `shares.lua`."""
    return redis.register_script(f'local prefix = "{PREFIX}"\n{_text_of("shares.lua")}\n{_text_of(name)}')


def _text_of(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
