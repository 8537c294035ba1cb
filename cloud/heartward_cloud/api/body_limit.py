"""Refuses a request body that is too large, as soon as that is known."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Hundreds of times the largest JSON body.
MAX_BODY_BYTES = 2**20


class BodyLimit:
    """`larger` gives the limits of upload routes, by the last part of their path.

    Those routes read their own bodies, once the caller is known.
    """

    def __init__(self, app: ASGIApp, larger: dict[str, int]) -> None:
        self._app = app
        self._larger = larger

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Count the body's bytes as the route reads them."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        limit_bytes = self._larger.get(scope["path"].rpartition("/")[2], MAX_BODY_BYTES)
        declared_bytes = int(Headers(scope=scope).get("content-length", 0))
        read_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal read_bytes
            if declared_bytes <= limit_bytes:
                message = await receive()
                read_bytes += len(message.get("body", b""))
                if read_bytes <= limit_bytes:
                    return message
            raise HTTPException(413, f"the request is over this route's limit of {limit_bytes:,} bytes")

        await self._app(scope, receive_within_limit, send)
