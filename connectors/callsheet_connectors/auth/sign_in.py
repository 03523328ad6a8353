"""Signing one connector in and out, whatever its kind."""

from collections.abc import Awaitable, Callable

from callsheet_connectors.auth.credentials import Credentials
from callsheet_connectors.auth.sign_out import SignOut


class SignIn:
    """Its methods raise LoginError, which also says why an entry has no sign-in."""

    def __init__(self, credentials: Callable[[], Awaitable[Credentials]], on_change: Callable[[bool], None]) -> None:
        """`on_change` is told whether the connector is now signed in."""
        self._credentials, self._on_change = credentials, on_change

    async def begin(self, redirect_uri: str) -> str:
        """The address at which a person signs in.

        `{issuer_hash}` in the path of `redirect_uri` gives each authorization server an address of its own.
        """
        return await (await self._credentials()).oauth().begin(redirect_uri)

    async def finish(self, callback_url: str) -> None:
        """Finish a sign-in that any process with the same token store began."""
        credentials = await self._credentials()
        await credentials.oauth().finish(callback_url)
        await self._take_up(credentials, is_signed_in=True)

    async def fetch_token(self) -> None:
        """Sign in with client credentials."""
        credentials = await self._credentials()
        await credentials.oauth().fetch()
        await self._take_up(credentials, is_signed_in=True)

    async def end(self) -> SignOut:
        """Forget the tokens, and ask their provider to revoke them."""
        credentials = await self._credentials()
        outcome = await credentials.oauth().logout()
        await self._take_up(credentials, is_signed_in=False)
        return outcome

    async def _take_up(self, credentials: Credentials, *, is_signed_in: bool) -> None:
        await credentials.reload()
        self._on_change(is_signed_in)
