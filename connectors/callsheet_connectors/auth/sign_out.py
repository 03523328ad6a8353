"""What came of a sign-out, and how a person is told."""

from msgspec import Struct


class SignOut(Struct, frozen=True):
    had_tokens: bool
    why_unrevoked: str | None = None  # a sentence, if the tokens may still work
    gets_new_tokens: bool = False  # whether the connector signs in again by itself

    def text(self, connector: str, caller: str | None = None) -> str:
        if not self.had_tokens:
            return f"{f'{caller} was not' if caller else 'Nobody was'} signed in to {connector}."
        outcome = "The provider revoked the sign-in."
        if self.why_unrevoked:
            outcome = (
                f"Callsheet has forgotten the tokens, but they may still work. {self.why_unrevoked} To end them, "
                "remove Callsheet's access in the account's settings at the provider."
            )
        again = " Its `oauth.grant` needs no person, so its next use gets a new token." * self.gets_new_tokens
        return f"Signed out of {connector}{f' for {caller}' if caller else ''}. {outcome}{again}"
