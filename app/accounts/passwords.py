"""Argon2 hashes of passwords."""

import threading
import unicodedata
from functools import cache

import argon2

from app.errors import InvalidInputError

SHORTEST = 10
_hasher = argon2.PasswordHasher()
# A hash takes 64 MB, so a burst of attempts takes turns.
_turns = threading.Semaphore(2)


def hash_password(password: str) -> str:
    if len(password) < SHORTEST:
        raise InvalidInputError(f"The password needs at least {SHORTEST} characters.")
    with _turns:
        return _hasher.hash(_as_bytes(password))


def is_right(password: str, password_hash: str | None) -> bool:
    """Takes as long for an account that does not exist, so that timing gives no name away."""
    try:
        expected = password_hash or _decoy()
        with _turns:
            return _hasher.verify(expected, _as_bytes(password)) and password_hash is not None
    except argon2.exceptions.VerifyMismatchError:
        return False


def _as_bytes(password: str) -> bytes:
    # Keyboards compose an accented letter in different ways.
    return unicodedata.normalize("NFKC", password).encode(errors="replace")


@cache
def _decoy() -> str:
    return hash_password("no account has this")
