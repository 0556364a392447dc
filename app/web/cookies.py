"""The browser's one cookie, and the CSRF token that is derived from it.

Before signing in the cookie is a random value that the server does not know, which protects the
sign-in form too. Signing in replaces it.
"""

import hmac

from fastapi import Request, Response

COOKIE = "lesionlens_session"


def cookie_of(request: Request) -> str:
    return request.cookies.get(COOKIE, "")


def set_cookie(response: Response, request: Request, token: str) -> None:
    response.set_cookie(COOKIE, token, httponly=True, samesite="lax", secure=request.url.scheme == "https")


def csrf_token(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"csrf", "sha256").hexdigest()
