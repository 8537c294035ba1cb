"""How a node chooses its cluster head. It is pure, so the network planner runs the same rule."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import TypeVar

# A full gateway keeps a little worth: it is still better than none.
FULL_GATEWAY_WORTH = 0.1
# Likewise one whose battery is nearly flat.
FLAT_BATTERY_WORTH = 0.05
# Moving costs a resend, so another gateway must be clearly better than the present one.
MOVE_MARGIN = 1.25

KeyT = TypeVar("KeyT", bound=Hashable)


@dataclass(frozen=True, slots=True)
class GatewayOffer:
    """A gateway as one node sees it. Each share runs from 0 to 1; one on mains power has energy 1."""

    link_quality: float
    load: float
    energy: float
    reaches_cloud: bool = True

    @property
    def score(self) -> float:
        """A product, so that no strength makes up for a weakness near zero."""
        room = 1 - (1 - FULL_GATEWAY_WORTH) * _share(self.load)
        energy = FLAT_BATTERY_WORTH + (1 - FLAT_BATTERY_WORTH) * _share(self.energy)
        return _share(self.link_quality) * room * energy


def choose_gateway(offers: Mapping[KeyT, GatewayOffer], current: KeyT | None = None) -> KeyT | None:
    """The gateway to use, of those that can be heard. A tie goes to the first.

    One that reaches the cloud beats any that does not, since only it can raise an alert.
    """

    def rank(key: KeyT) -> tuple[bool, float]:
        offer = offers[key]
        return offer.reaches_cloud, offer.score * (MOVE_MARGIN if key == current else 1)

    return max(offers, key=rank, default=None)


def _share(value: float) -> float:
    return min(max(value, 0.0), 1.0)
