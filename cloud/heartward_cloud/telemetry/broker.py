"""The progress of the broker's process, which is that a client can stay signed in to its Mosquitto."""

from threading import Event

from heartward_cloud.services import Services
from heartward_cloud.trust import SERVICE_USER
from heartward_shared.endpoint import Endpoint
from heartward_shared.mqtt import Connection

INTERVAL_S = 0.5
_EVERY_ADDRESS = ("0.0.0.0", "::")


def follow_broker(services: Services, host: str, port: int, stop: Event) -> None:
    """Note progress while the link holds. A frozen Mosquitto still accepts connections, but misses pings."""
    endpoint = Endpoint.from_url(
        f"mqtts://{'localhost' if host in _EVERY_ADDRESS else f'[{host}]' if ':' in host else host}:{port}",
        username=SERVICE_USER,
        password=services.trust.service_password(),
        authority=services.trust.cloud_authority(),
    )
    # Mosquitto is about to start.
    stop.wait(INTERVAL_S)
    with Connection(endpoint, subscriptions=[], on_message=lambda *_: None) as link:
        while not stop.wait(INTERVAL_S):
            if link.connected:
                services.progress.worked()
