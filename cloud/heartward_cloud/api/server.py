"""Serving the application, over HTTPS wherever it can be reached from another machine."""

from pathlib import Path
from threading import Event, Thread

import uvicorn

from heartward_cloud.api.app import create_app
from heartward_cloud.services import Services
from heartward_cloud.worker import Every, StalledError, Worker, collect_seldom
from heartward_shared.errors import HeartwardError
from heartward_shared.ports import is_loopback

RELOAD_INTERVAL_S = 3600
# Live streams never finish by themselves.
SHUTDOWN_WAIT_S = 2


def _certificate(services: Services) -> tuple[Path, Path] | None:
    settings = services.settings
    if settings.api_certificate_file is not None and settings.api_key_file is not None:
        return settings.api_certificate_file, settings.api_key_file
    if settings.api_tls_hosts is None:
        return None
    hosts = [host.strip() for host in settings.api_tls_hosts.split(",")]
    both = services.trust.server_certificate("api", hosts, for_browsers=True)
    return both, both


class _Server(uvicorn.Server):
    """Says each time that its event loop comes round."""

    def __init__(self, config: uvicorn.Config) -> None:
        super().__init__(config)
        self.ticked = Event()

    async def on_tick(self, counter: int) -> bool:
        self.ticked.set()
        return await super().on_tick(counter)


class _Caretaker(Worker):
    """Shows that the API lives, and takes up a renewed certificate."""

    role = "api"
    interval_s = 0.5

    def __init__(self, services: Services, server: _Server) -> None:
        super().__init__(services)
        self._server = server
        self._reload = Every(services.clock, RELOAD_INTERVAL_S)

    def step(self) -> bool:
        self._server.ticked.wait()
        self._server.ticked.clear()
        if not self._server.started:
            raise StalledError("it is not listening")
        context = self._server.config.ssl
        if context is not None and self._reload.due() and (files := _certificate(self.services)):
            context.load_cert_chain(*files)
        return False


def serve(services: Services) -> None:
    """Serve until SIGINT or SIGTERM."""
    settings = services.settings
    certificate_file, key_file = _certificate(services) or (None, None)
    if certificate_file is None and not is_loopback(settings.api_host) and not settings.api_behind_proxy:
        raise HeartwardError(
            f"the API would send patients' data from {settings.api_host} in the clear: set "
            "HEARTWARD_API_TLS_HOSTS, or HEARTWARD_API_BEHIND_PROXY if only a private proxy can reach it"
        )
    server = _Server(
        uvicorn.Config(
            create_app(services),
            host=settings.api_host,
            port=settings.api_port,
            ssl_certfile=certificate_file,
            ssl_keyfile=key_file,
            log_config=None,
            # A query may hold a patient's name.
            access_log=False,
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_WAIT_S,
        )
    )
    collect_seldom()
    stop = Event()
    caretaker = Thread(target=_Caretaker(services, server).run, args=(stop,))
    caretaker.start()
    try:
        server.run()
    finally:
        stop.set()
        server.ticked.set()
        caretaker.join()
