"""Times the API's answers."""

from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from heartward_cloud.telemetry.metrics import REQUEST_SECONDS


class Timing:
    """Labels by the route's name, since a path holds ids and whatever a stranger typed."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Follow one request until its answer begins, since a stream never ends."""
        began_s, answered = perf_counter(), False

        def note(status: int) -> None:
            nonlocal answered
            route, answered = getattr(scope.get("route"), "name", None) or "other", True
            REQUEST_SECONDS.labels(route, f"{status // 100}xx").observe(perf_counter() - began_s)

        async def note_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                note(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, note_and_send)
        except Exception:
            if not answered:
                note(500)
            raise
