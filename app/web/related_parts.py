"""Reads a `multipart/related` body (RFC 2387), which FastAPI's form parser does not."""

from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from tempfile import TemporaryFile
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from python_multipart import MultipartParser
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import parse_options_header
from starlette.requests import ClientDisconnect

from app.errors import InvalidInputError, MediaTypeError, TooLargeError

RELATED = "multipart/related"
MOST_PARTS = 200


@asynccontextmanager
async def parts_of(request: Request, media_type: str) -> AsyncIterator[list[BinaryIO]]:
    """Each in a temporary file, and only once the whole body has come."""
    stated, options = parse_options_header(request.headers.get("Content-Type"))
    if (stated.lower(), options.get(b"type", media_type.encode()).lower()) != (RELATED.encode(), media_type.encode()):
        raise MediaTypeError(f'Send the body as {RELATED}; type="{media_type}".')
    if not 0 < len(options.get(b"boundary", b"")) <= 200:
        raise InvalidInputError("The Content-Type header names no usable boundary.")
    parts: list[BinaryIO] = []
    is_whole = False

    def begin() -> None:
        if len(parts) == MOST_PARTS:
            raise TooLargeError(f"The request has more than the limit of {MOST_PARTS} parts.")
        parts.append(opened.enter_context(TemporaryFile()))  # noqa: SIM115

    def write(data: bytes, start: int, end: int) -> None:
        parts[-1].write(data[start:end])

    def finish() -> None:
        nonlocal is_whole
        is_whole = True

    parser = MultipartParser(options[b"boundary"], {"on_part_begin": begin, "on_part_data": write, "on_end": finish})
    with ExitStack() as opened:
        try:
            async for piece in request.stream():
                await to_thread.run_sync(parser.write, piece)
        except (MultipartParseError, ClientDisconnect):
            is_whole = False
        if not (is_whole and parts):
            raise InvalidInputError("The body has no parts, is cut short, or does not use the boundary that it names.")
        yield parts
