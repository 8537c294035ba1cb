import pytest

from heartward_edge.selection import GatewayOffer, choose_gateway

GOOD = GatewayOffer(link_quality=0.9, load=0.2, energy=0.9)


@pytest.mark.parametrize(
    "worse", [GatewayOffer(0.5, 0.2, 0.9), GatewayOffer(0.9, 0.8, 0.9), GatewayOffer(0.9, 0.2, 0.2)]
)
def test_link_load_and_energy_each_make_a_node_move(worse):
    assert choose_gateway({"worse": worse, "good": GOOD}, current="worse") == "good"


def test_a_slightly_better_gateway_is_joined_but_not_moved_to():
    offers = {"good": GOOD, "better": GatewayOffer(1.0, 0.2, 0.9)}

    assert choose_gateway(offers) == "better"
    assert choose_gateway(offers, current="good") == "good"


def test_any_gateway_that_reaches_the_cloud_beats_one_that_does_not():
    offers = {"cut off": GatewayOffer(1, 0, 1, reaches_cloud=False), "poor": GatewayOffer(0.1, 1, 0)}

    assert choose_gateway(offers, current="cut off") == "poor"


def test_no_offer_gives_no_gateway():
    assert choose_gateway({}, current="gone") is None
