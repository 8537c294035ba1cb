"""Serves a process's `/live`, `/ready` and `/metrics`, and ends a process that has hung."""

import faulthandler
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from threading import Event, Thread

from prometheus_client import MetricsHandler

from heartward_cloud.services import Services
from heartward_cloud.telemetry import metrics
from heartward_cloud.telemetry.progress import Progress
from heartward_shared.errors import HeartwardError

WATCHDOG_INTERVAL_S = 1.0
# So that a client which says nothing does not keep its thread.
CLIENT_TIMEOUT_S = 10


def _listen(host: str, port: int, progress: Progress) -> ThreadingHTTPServer:
    probes = {"/live": progress.is_live, "/ready": progress.is_ready}

    class Handler(MetricsHandler):
        timeout = CLIENT_TIMEOUT_S

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path in probes:
                self.send_response(HTTPStatus.OK if probes[path]() else HTTPStatus.SERVICE_UNAVAILABLE)
                self.send_header("Content-Length", "0")
                self.end_headers()
            else:
                self.send_error(HTTPStatus.NOT_FOUND)

    try:
        return ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise HeartwardError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error


def _end_when_hung(progress: Progress, patience_s: float, stop: Event) -> None:
    """Compose restarts only what exits. The timer is faulthandler's, which needs no interpreter lock."""
    seen_us = None
    while not stop.wait(WATCHDOG_INTERVAL_S):
        if progress.turned_us != seen_us:
            seen_us = progress.turned_us
            faulthandler.dump_traceback_later(patience_s, exit=True)
    faulthandler.cancel_dump_traceback_later()


@contextmanager
def observed(services: Services) -> Iterator[None]:
    """Show the progress of the process's one worker for as long as the block runs."""
    settings, progress, stop = services.settings, services.progress, Event()
    metrics.READY.set_function(progress.is_ready)
    with ExitStack() as stack:
        if settings.metrics_port is not None:
            server = stack.enter_context(_listen(settings.metrics_host, settings.metrics_port, progress))
            Thread(target=server.serve_forever, name="metrics", daemon=True).start()
            stack.callback(server.shutdown)
        # Twice as long, so that an orchestrator which probes gets to stop the process its own way first.
        Thread(target=_end_when_hung, args=(progress, 2 * settings.hung_after_s, stop), daemon=True).start()
        stack.callback(stop.set)
        yield
