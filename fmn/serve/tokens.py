"""Signs and verifies the JSON Web Tokens that let a browser act for one user."""

import math
import time

import jwt
from pydantic import FiniteFloat, ValidationError

from fmn.serve.schemas import TokenRequest

CLOCK_SKEW_SECONDS = 60
_ALGORITHM = "HS256"


class TokenError(Exception):
    """A credential is not a valid token. The message is meant for the caller."""


class _Claims(TokenRequest, alias_generator=lambda name: "sub" if name == "user" else name):
    """The claims that are checked. `aud` is not among them: the key signs for this service only."""

    exp: FiniteFloat
    nbf: FiniteFloat | None = None


class TokenSigner:
    """Issues and verifies tokens signed with `api_key` that last up to `lifetime_minutes`."""

    def __init__(self, api_key: str, lifetime_minutes: float) -> None:
        self._key = jwt.Key.from_secret(api_key, _ALGORITHM)
        self.lifetime_seconds = math.ceil(lifetime_minutes * 60)

    def issue_token(self, ids: TokenRequest) -> str:
        """Return a token that is bound to `ids`."""
        claims = ids.model_dump(exclude_none=True)
        if "user" in claims:
            claims["sub"] = claims.pop("user")
        claims["exp"] = int(time.time()) + self.lifetime_seconds
        return jwt.encode(claims, self._key, _ALGORITHM)

    def verify_token(self, token: str) -> TokenRequest:
        """Return the ids that `token` is bound to, or raise `TokenError`."""
        try:
            payload = jwt.api_jws.decode(token, self._key, [_ALGORITHM])
            claims = _Claims.model_validate_json(payload)
        except jwt.InvalidTokenError:
            message = (
                f"The credential is neither the API key nor an {_ALGORITHM} token of that key."
            )
            raise TokenError(message) from None
        except ValidationError as error:
            detail = error.errors()[0]
            subject = f"'{detail['loc'][0]}' claim" if detail["loc"] else "payload"
            raise TokenError(f"The token's {subject} is invalid: {detail['msg']}.") from None
        now = time.time()
        if claims.exp <= now:
            raise TokenError("The token has expired.")
        # A site that signs its own tokens may have a clock that is ahead.
        if claims.exp > now + self.lifetime_seconds + CLOCK_SKEW_SECONDS:
            raise TokenError("The token lasts longer than serve.token_minutes allows.")
        if claims.nbf is not None and claims.nbf > now + CLOCK_SKEW_SECONDS:
            raise TokenError(f"The token's 'nbf' claim is more than {CLOCK_SKEW_SECONDS} s ahead.")
        return claims
