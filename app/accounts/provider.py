"""The OpenID Connect code flow with PKCE.

The state, the nonce and the code verifier are all derived from one secret that only the browser holds. So a stranger
who starts a sign-in makes the server store nothing, and any server of several can finish it.
"""

import hmac
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from json import JSONDecodeError
from typing import Any
from urllib.parse import urlsplit

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client

from app.accounts.roles import Role
from app.accounts.single_sign_on import Person
from app.errors import NotSignedInError, SetupError, UnavailableError
from app.settings import PREFIX, Settings

logger = logging.getLogger(__name__)
LOOPBACK = ("localhost", "127.0.0.1", "::1")
NAME_CLAIMS = ("name", "preferred_username", "email", "sub")
TIMEOUT_SECONDS = 10


class _Client(OAuth2Mixin[httpx2.Response], OpenIDMixin, BaseApp[httpx2.Response]):
    client_cls = OAuth2Client


class Provider:
    def __init__(self, settings: Settings, issuer: str) -> None:
        """The provider is not asked until someone signs in, so local accounts work while it is down."""
        _check(settings, issuer)
        self._settings, self._issuer = settings, issuer
        self._client = _Client(
            FrameworkIntegration("provider"),
            client_id=settings.oidc_client_id,
            client_secret=settings.oidc_client_secret and settings.oidc_client_secret.get_secret_value(),
            issuer=issuer,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.oidc_scopes, "code_challenge_method": "S256", "timeout": TIMEOUT_SECONDS},
        )

    def sign_in_url(self, secret: str, *, back_to: str) -> str:
        values = {name: _derived(secret, name) for name in ("state", "nonce", "code_verifier")}
        if self._settings.oidc_always_ask:
            # On a shared computer, the provider may still remember the colleague who was there before.
            values["prompt"] = "login"
        with _faults_reported():
            return str(self._client.create_authorization_url(back_to, **values)["url"])

    def person_in(self, answer: Mapping[str, str], secret: str, *, back_to: str) -> Person:
        if not secret or not hmac.compare_digest(answer.get("state", "").encode(), _derived(secret, "state").encode()):
            raise NotSignedInError("This sign-in was not started in this browser, or took too long. Please try again.")
        if not answer.get("code"):
            logger.warning("The single sign-on provider answered %.100r.", answer.get("error"))
            raise NotSignedInError("The provider did not sign you in.")
        with _faults_reported():
            claims = self._claims(answer["code"], secret, back_to)
        name = next(str(claims[each]) for each in NAME_CLAIMS if claims.get(each))
        return Person(self._issuer, str(claims["sub"]), name, self._role_in(claims))

    def _claims(self, code: str, secret: str, back_to: str) -> dict[str, Any]:
        token = self._client.fetch_access_token(back_to, code=code, code_verifier=_derived(secret, "code_verifier"))
        claims = self._client.parse_id_token(token, nonce=_derived(secret, "nonce"))
        if not claims or not claims["sub"]:
            raise NotSignedInError("The provider did not say who you are.")
        if self._settings.oidc_groups_claim in claims or "userinfo_endpoint" not in self._client.server_metadata:
            return claims
        # Some providers keep the ID token bare. Given its claims, Authlib checks that both are of one person.
        return {**self._client.userinfo(token={**token, "userinfo": claims}), **claims}

    def _role_in(self, claims: Mapping[str, Any]) -> Role | None:
        settings = self._settings
        stated = claims.get(settings.oidc_groups_claim)
        groups = stated if isinstance(stated, list) else [stated]
        roles = ((settings.oidc_admin_group, Role.ADMIN), (settings.oidc_clinician_group, Role.CLINICIAN))
        return next((role for group, role in roles if group and group in groups), None)


def _check(settings: Settings, issuer: str) -> None:
    address = urlsplit(issuer)
    if address.scheme != "https" and (address.scheme != "http" or address.hostname not in LOOPBACK):
        raise SetupError(f"{PREFIX}OIDC_ISSUER must be an https address.")
    if not settings.oidc_client_id:
        raise SetupError(f"Single sign-on needs {PREFIX}OIDC_CLIENT_ID.")
    if not (settings.oidc_admin_group or settings.oidc_clinician_group):
        raise SetupError(f"Single sign-on needs {PREFIX}OIDC_CLINICIAN_GROUP or {PREFIX}OIDC_ADMIN_GROUP.")
    if "openid" not in settings.oidc_scopes.split():
        raise SetupError(f"{PREFIX}OIDC_SCOPES must include openid.")


def _derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(), purpose.encode(), "sha256").hexdigest()


@contextmanager
def _faults_reported() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        logger.warning("A single sign-on was refused: %s", error)
        raise NotSignedInError("The provider's answer cannot be accepted. The server's log says why.") from error
    except (httpx2.HTTPError, JSONDecodeError) as error:
        logger.error("The single sign-on provider cannot be reached: %s", error)
        raise UnavailableError("The single sign-on provider cannot be reached. Local accounts still work.") from error
