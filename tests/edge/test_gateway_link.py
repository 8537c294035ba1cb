from contextlib import closing

from heartward_edge.gateway_link import CLOCK_AHEAD_BEACONS, CLOCK_BEACONS, GatewayLink
from heartward_shared import wire
from heartward_shared.clock import US_PER_S
from heartward_shared.endpoint import Endpoint
from heartward_shared.loop_thread import LoopThread
from heartward_shared.messages import Beacon
from heartward_shared.mqtt import Connection
from heartward_shared.topics import BEACON
from tests.support.waiting import wait_for

NOW_US = 10**15


def test_late_beacons_are_taken_for_a_wrong_clock_only_if_they_stay_late(mqtt_url):
    endpoint = Endpoint.from_url(mqtt_url)
    with closing(LoopThread()) as thread, Connection(endpoint) as gateway:
        link = GatewayLink("a", endpoint, thread, lambda: NOW_US, lambda _: None, lambda _: None)

        def offset_s_after(count, ahead_s):
            for number in range(count):
                beacon = Beacon(f"g{number}", NOW_US + ahead_s * US_PER_S, 0, True, None)
                gateway.publish(BEACON, wire.encode(beacon))
            wait_for(lambda: link.beacon == beacon)
            return thread.call(lambda: link.clock_offset_us) / US_PER_S

        with link.connection:
            probe = wire.encode(Beacon("g", NOW_US, 0, True, None))
            wait_for(lambda: gateway.publish(BEACON, probe) and link.beacon)
            assert offset_s_after(10, -5) == 0
            assert offset_s_after(CLOCK_AHEAD_BEACONS, -6) == -6
            assert offset_s_after(CLOCK_BEACONS, 7) == 7
            assert offset_s_after(CLOCK_BEACONS, 0) == 0
