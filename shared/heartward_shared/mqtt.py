"""The one MQTT 5 connection: verified TLS, quick reconnection, and silent loss noticed in seconds.

Sessions are clean and nothing is queued while offline, because receipts, not brokers, make delivery safe.
"""

import logging
import random
import secrets
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

from paho.mqtt.client import Client, ConnectFlags, DisconnectFlags, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from heartward_shared.endpoint import Endpoint, tls_context
from heartward_shared.loop_thread import LoopThread, Ticker

logger = logging.getLogger(__name__)

# Finds a dead link that carries nothing. A busy one is found sooner, by STALL_TICKS.
KEEPALIVE_S = 10
TICK_S = 0.5
# Three seconds of waiting for an answer with no byte received. Counting ticks instead of time
# keeps a pause of this process from being blamed on the link.
STALL_TICKS = 6
CONNECT_TIMEOUT_S = 3.0
FIRST_RETRY_S = 0.1
# Short, because alerts wait on it.
LAST_RETRY_S = 1.0
# Twenty hex digits, within the 23 characters that every broker must accept as a client id.
_ID_BYTES = 10

# Told whether the broker took a message and had a subscriber for it. Not called if the link drops first.
OnAck = Callable[[bool], None]


class Connection:
    """Stays connected from `start` to `close`. Any thread may use it.

    Callbacks run one at a time on `thread`, by default a thread of its own. One that raises is logged.
    `on_connect` runs once the subscriptions hold, after every reconnection too.
    `endpoint` may be replaced, and applies from the next attempt.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        *,
        subscriptions: Sequence[str] = (),
        on_message: Callable[[str, bytes], None] = lambda topic, payload: None,
        on_connect: Callable[[], None] = lambda: None,
        on_disconnect: Callable[[], None] = lambda: None,
        take_retained: bool = True,
        thread: LoopThread | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.connected = False
        self.round_trip_s: float | None = None
        retained = SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE
        options = SubscribeOptions(
            qos=0, retainHandling=retained if take_retained else SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        self._subscriptions = [(topic, options) for topic in subscriptions]
        self._on_message = on_message
        self._on_connect = on_connect
        self._on_disconnect = on_disconnect
        self._owns_thread = thread is None
        self._thread = thread or LoopThread("mqtt")
        self._loop = self._thread.loop
        self._client: Client | None = None
        self._descriptor = -1
        self._ticker: Ticker | None = None
        self._awaited: dict[int, tuple[float, OnAck | None]] = {}
        self._quiet_ticks = 0
        self._retry_s = FIRST_RETRY_S
        self._trouble = ""
        self._closed = False
        self._handover = threading.Lock()
        self._dialled: Client | None = None

    def start(self) -> None:
        """Begin connecting, without waiting."""
        self._thread.submit(self._dial_apart)

    def close(self) -> None:
        """Disconnect for good."""
        if self._closed:
            return
        self._thread.call(self._close)
        if self._owns_thread:
            self._thread.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def publish(
        self, topic: str, payload: bytes, *, retain: bool = False, on_ack: OnAck | None = None
    ) -> bool:
        """Send a message, or return False while offline. True is no proof of delivery."""
        if not self.connected:
            return False
        self._thread.submit(self._publish, topic, payload, retain, on_ack)
        return True

    def _publish(self, topic: str, payload: bytes, retain: bool, on_ack: OnAck | None) -> None:
        if self._client is not None and self.connected:
            sent = self._client.publish(topic, payload, qos=1, retain=retain)
            self._awaited[sent.mid] = (time.monotonic(), on_ack)

    def _dial_apart(self) -> None:
        # Name lookup, TCP and TLS all block in paho, and a dead host must not hold up other connections.
        if not self._closed:
            threading.Thread(target=self._dial, name="mqtt-dial", daemon=True).start()

    def _dial(self) -> None:
        endpoint = self.endpoint
        # An id that nobody can guess is one that nobody can take over.
        client = Client(
            CallbackAPIVersion.VERSION2, secrets.token_hex(_ID_BYTES), protocol=MQTTProtocolVersion.MQTTv5
        )
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.username_pw_set(endpoint.username, endpoint.password)
        # Having this callback stops paho from writing, and so from calling back, inside `publish`.
        client.on_socket_register_write = self._wants_to_write
        try:
            if endpoint.tls:
                client.tls_set_context(tls_context(endpoint.authority))
            client.connect(endpoint.host, endpoint.port, KEEPALIVE_S, clean_start=True)
        except (OSError, ValueError) as error:
            with self._handover:
                if not self._closed:
                    self._loop.call_soon_threadsafe(self._retry, str(error))
            return
        with self._handover:
            if self._closed:
                _close_socket(client)
            else:
                self._dialled = client
                self._loop.call_soon_threadsafe(self._adopt)

    def _adopt(self) -> None:
        client, self._dialled = self._dialled, None
        if client is None or not isinstance(sock := client.socket(), socket.socket):
            return
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client = client
        self._descriptor = sock.fileno()
        self._quiet_ticks = 0
        client.on_connect = self._signed_in
        client.on_subscribe = self._subscribed
        client.on_message = self._received
        client.on_publish = self._acknowledged
        client.on_disconnect = self._disconnected
        client.on_socket_close = lambda *_: self._unwatch()
        self._loop.add_reader(self._descriptor, self._read, client)
        self._ticker = Ticker(self._loop, TICK_S, self._tick)
        self._write(client)

    def _read(self, client: Client) -> None:
        self._quiet_ticks = 0
        self._drive(client, client.loop_read)
        # TLS may hold decrypted bytes that the socket no longer signals.
        while (
            client is self._client and isinstance(sock := client.socket(), ssl.SSLSocket) and sock.pending()
        ):
            self._drive(client, client.loop_read)

    def _wants_to_write(self, client: Client, *_: object) -> None:
        if client is self._client:
            self._loop.call_soon(self._write, client)

    def _write(self, client: Client, was_blocked: bool = False) -> None:
        self._drive(client, client.loop_write)
        if client is not self._client or client.socket() is None:
            return
        if client.want_write():
            self._loop.add_writer(self._descriptor, self._write, client, True)
        elif was_blocked:
            self._loop.remove_writer(self._descriptor)

    def _drive(self, client: Client, step: Callable[[], object]) -> None:
        if client is not self._client:
            return
        try:
            step()
        except Exception as error:
            logger.exception("The MQTT client failed")
            self._drop(repr(error))

    def _tick(self) -> None:
        if (client := self._client) is None:
            return
        self._quiet_ticks = self._quiet_ticks + 1 if self._awaited or not self.connected else 0
        if self._quiet_ticks > STALL_TICKS:
            self._drop("it stopped answering")
        self._drive(client, client.loop_misc)

    def _signed_in(
        self, client: Client, _: Any, flags: ConnectFlags, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.is_failure:
            self._drop_soon(client, f"it refused {self.endpoint.username}: {reason}")
        elif self._subscriptions:
            client.subscribe(self._subscriptions)
        else:
            self._ready()

    def _subscribed(
        self, client: Client, _: Any, mid: int, reasons: list[ReasonCode], properties: Properties | None
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._drop_soon(client, "it refused a subscription")
        else:
            self._ready()

    def _ready(self) -> None:
        if self._trouble:
            logger.info("Connected to %s", self.endpoint)
        self._trouble = ""
        self._retry_s = FIRST_RETRY_S
        self.connected = True
        _guarded(self._on_connect)

    def _received(self, client: Client, _: Any, message: MQTTMessage) -> None:
        _guarded(self._on_message, message.topic, message.payload)

    def _acknowledged(self, client: Client, _: Any, mid: int, reason: ReasonCode, __: Properties) -> None:
        sent_s, on_ack = self._awaited.pop(mid)
        self.round_trip_s = time.monotonic() - sent_s
        if on_ack is not None:
            # paho holds its locks here, and the callback may want to publish.
            self._loop.call_soon(self._tell_ack, client, on_ack, reason.value == 0)

    def _tell_ack(self, client: Client, on_ack: OnAck, heard: bool) -> None:
        if client is self._client:
            _guarded(on_ack, heard)

    def _disconnected(
        self, client: Client, _: Any, flags: DisconnectFlags, reason: ReasonCode, __: Properties | None
    ) -> None:
        told = flags.is_disconnect_packet_from_server
        self._drop_soon(client, f"it ended the connection: {reason}" if told else "the connection was lost")

    def _drop_soon(self, client: Client, cause: str) -> None:
        def drop() -> None:
            if client is self._client:
                self._drop(cause)

        self._loop.call_soon(drop)

    def _drop(self, cause: str) -> None:
        was_connected = self.connected
        self._release()
        self._retry(cause)
        if was_connected:
            _guarded(self._on_disconnect)

    def _retry(self, cause: str) -> None:
        if cause != self._trouble:
            logger.warning("No link to %s, retrying: %s", self.endpoint, cause)
        self._trouble = cause
        # The jitter spreads a ward's worth of nodes that all lost the same broker.
        self._loop.call_later(self._retry_s * random.uniform(0.5, 1), self._dial_apart)
        self._retry_s = min(2 * self._retry_s, LAST_RETRY_S)

    def _unwatch(self) -> None:
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._descriptor = -1

    def _release(self) -> None:
        client, self._client = self._client, None
        self.connected = False
        self.round_trip_s = None
        self._awaited.clear()
        self._unwatch()
        if self._ticker is not None:
            self._ticker.cancel()
        if client is not None:
            _close_socket(client)

    def _close(self) -> None:
        with self._handover:
            self._closed = True
            dialled, self._dialled = self._dialled, None
        if dialled is not None:
            _close_socket(dialled)
        if (client := self._client) is not None:
            client.disconnect()
            self._drive(client, client.loop_write)
        self._release()


def _close_socket(client: Client) -> None:
    # paho calls back again when it is collected, by when the descriptor may be another connection's.
    client.on_socket_close = None
    if (sock := client.socket()) is not None:
        sock.close()


def _guarded(callback: Callable[..., None], *args: object) -> None:
    try:
        callback(*args)
    except Exception:
        logger.exception("An MQTT callback failed")
