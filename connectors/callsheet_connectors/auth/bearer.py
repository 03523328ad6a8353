"""An access token as a connector holds it."""

import math

from msgspec import Struct


class Bearer(Struct, frozen=True):
    token: str | None = None
    account: str = ""  # a mark that differs between sign-ins, unless they are known to be of one account
    expires_at: float = math.inf


NO_BEARER = Bearer()
