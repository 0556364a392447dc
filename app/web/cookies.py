"""The browser's session cookie, and the CSRF token that is derived from it.

Before signing in the cookie is a random value that the server does not know, which protects the
sign-in form too. Signing in replaces it.
"""

import hmac

from fastapi import Request, Response

COOKIE = "lesionlens_session"
# Holds a single sign-on's secret while the browser is away at the provider.
FLOW_COOKIE = "lesionlens_sign_on"
FLOW_SECONDS = 600


def cookie_of(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def set_cookie(
    response: Response, request: Request, token: str, *, name: str = COOKIE, seconds: int | None = None
) -> None:
    response.set_cookie(name, token, seconds, httponly=True, samesite="lax", secure=request.url.scheme == "https")


def csrf_token(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()
