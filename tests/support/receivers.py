"""What is at the other end of Heartward's alerts: a stream's client, a webhook and a mail server."""

import json
import time
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import httpx
import uvicorn
from aiosmtpd.controller import Controller

from heartward_cloud.api.app import PREFIX
from heartward_shared.ports import LOOPBACK, free_port
from tests.support.waiting import wait_for


@contextmanager
def serving(app, port=None):
    """Serve an application on loopback, and give its origin."""
    port = port or free_port()
    server = uvicorn.Server(
        uvicorn.Config(app, LOOPBACK, port, log_config=None, ws="none", timeout_graceful_shutdown=2)
    )
    thread = Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started, "the API")
        yield f"http://{LOOPBACK}:{port}"
    finally:
        server.should_exit = True
        thread.join()


class EventStream:
    """Reads the alert stream as the user of a test client."""

    def __init__(self, lines):
        self._lines = lines
        self.last_id = None

    def next(self):
        """The next event that is no ping as (name, data), or None once the stream has ended."""
        fields, deadline = {}, time.monotonic() + 60
        for line in self._lines:
            assert time.monotonic() < deadline, "waited 60 s for an event"
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif fields.get("event", "ping") != "ping":
                self.last_id = fields["id"]
                return fields["event"], json.loads(fields["data"])
        return None


@contextmanager
def event_stream(origin, client, last_id=None, **query):
    headers = {"Authorization": client.headers["Authorization"]} | (
        {"Last-Event-ID": last_id} if last_id else {}
    )
    url = f"{origin}{PREFIX}/events"
    with httpx.stream("GET", url, params=query, headers=headers, timeout=60, trust_env=False) as response:
        yield EventStream(response.raise_for_status().iter_lines())


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.requests.append((self.path, self.headers, body))
        self.server.answering.wait()
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Webhook(ThreadingHTTPServer):
    """Keeps each request. It answers with `status`, once `answering` is set."""

    request_queue_size = 100

    def __init__(self):
        super().__init__((LOOPBACK, 0), _Hook)
        self.url = f"http://{LOOPBACK}:{self.server_port}/hook/key"
        self.requests, self.status, self.answering = [], 204, Event()
        self.answering.set()
        Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_):
        self.answering.set()
        self.shutdown()
        self.server_close()

    @property
    def bodies(self):
        return [json.loads(body) for *_, body in self.requests]


class _Mailbox:
    def __init__(self):
        self.messages = []

    async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
        self.messages.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


@contextmanager
def mail_server(**options):
    """Give the port of an SMTP server, and the list of the messages that it takes."""
    mailbox, port = _Mailbox(), free_port()
    controller = Controller(mailbox, LOOPBACK, port, ready_timeout=60, server_hostname="mail", **options)
    controller.start()
    try:
        yield port, mailbox.messages
    finally:
        controller.stop()
