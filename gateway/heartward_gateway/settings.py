"""What an engineer chooses for a gateway."""

from dataclasses import dataclass
from pathlib import Path

from heartward_shared.outbox import PATIENT_CAP_BYTES
from heartward_shared.sender import LIVE_WINDOW_S

OUTBOX_CAP_BYTES = 32 * PATIENT_CAP_BYTES


@dataclass(frozen=True, slots=True)
class GatewaySettings:
    """Where a gateway keeps its state and serves its ward. Any `host` beyond loopback gets TLS."""

    folder: Path
    mosquitto: Path
    host: str
    port: int
    outbox_cap_bytes: int = OUTBOX_CAP_BYTES
    live_window_s: float = LIVE_WINDOW_S
    always_tls: bool = False
