"""A node whose frames are kept in a list, for tests of what feeds a node."""

from pathlib import Path

from heartward_edge.node import Node
from heartward_shared import wire
from heartward_shared.enrolment import DeviceCredential


class TappedNode(Node):
    """It is never started. Each frame still has to pass the cloud's own checks."""

    def __init__(self):
        super().__init__(
            DeviceCredential(device="sensor", password="", gateways=("mqtt://127.0.0.1",)), Path()
        )
        self.sent = []
        self.faults = set()
        self.all_faults = set()
        self.battery_percent = None

    def send(self, frame):
        self.sent.append(wire.decode_frame(wire.encode(frame)))

    def set_status(self, *, battery_percent=None, faults=()):
        super().set_status(battery_percent=battery_percent, faults=faults)
        self.battery_percent, self.faults = battery_percent, set(faults)
        self.all_faults |= self.faults

    def frames(self, kind):
        return [frame for frame in self.sent if isinstance(frame, kind)]
