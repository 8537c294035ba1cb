import pytest

from heartward_cloud.news2.chart import points
from heartward_shared.frames import PressureFrame, Spo2Frame, TemperatureFrame

ROUND = {"respiration_per_min": 16, "on_oxygen": False, "consciousness": "alert"}


@pytest.mark.parametrize(
    ("parameter", "options", "expected"),
    [
        ("respiration_per_min", {}, {8: 3, 9: 1, 11: 1, 12: 0, 20: 0, 21: 2, 24: 2, 25: 3}),
        ("spo2_percent", {}, {91: 3, 91.5: 2, 93: 2, 94: 1, 95.4: 1, 96: 0}),
        ("spo2_percent", {"spo2_scale": 2}, {83: 3, 84: 2, 85: 2, 86: 1, 87: 1, 88: 0, 99: 0}),
        (
            "spo2_percent",
            {"spo2_scale": 2, "on_oxygen": True},
            {87: 1, 92: 0, 93: 1, 94: 1, 95: 2, 96: 2, 97: 3},
        ),
        ("systolic_mmhg", {}, {90: 3, 91: 2, 100: 2, 101: 1, 110: 1, 111: 0, 219: 0, 220: 3}),
        ("pulse_bpm", {}, {40: 3, 41: 1, 50: 1, 51: 0, 90: 0, 91: 1, 110: 1, 111: 2, 130: 2, 131: 3}),
        ("temperature_c", {}, {35: 3, 35.1: 1, 36.04: 1, 36.1: 0, 38: 0, 38.06: 1, 39: 1, 39.1: 2}),
    ],
)
def test_every_edge_of_the_chart(parameter, options, expected):
    assert {value: points(parameter, value, **options) for value in expected} == expected


def wired(cloud, spo2_percent=94, site="core"):
    patient = cloud.admit(wearing={"ox": "spo2", "cuff": "pressure", "probe": "temperature"})
    now_us = cloud.clock()
    cloud.deliver(
        [
            Spo2Frame("ox", 1, 0, now_us, spo2_percent, 95),
            PressureFrame("cuff", 1, 0, now_us, 120, 80),
            TemperatureFrame("probe", 1, 0, now_us, 37, site),
        ]
    )
    return f"/patients/{patient}"


def test_the_score_is_partial_until_a_round_is_entered_and_again_when_it_is_old(either_cloud):
    cloud = either_cloud
    path = wired(cloud)
    (sensed,) = cloud.api.get("/news2").json()["items"]
    assert (sensed["score"], sensed["partial"], sensed["risk"], sensed["missing"]) == (
        2,
        True,
        None,
        list(ROUND),
    )

    whole = cloud.api.post(f"{path}/observations", json=ROUND).json()
    assert (whole["score"], whole["partial"], whole["risk"]) == (2, False, "low")
    cloud.clock.advance(1)
    worse = cloud.api.post(f"{path}/observations", json={"consciousness": "voice", "on_oxygen": True}).json()
    assert (worse["score"], worse["risk"], worse["parts"]["on_oxygen"]["value"]) == (7, "high", True)
    assert [each["consciousness"] for each in cloud.api.get(f"{path}/observations").json()["items"]] == [
        "voice",
        "alert",
    ]

    cloud.clock.advance(600)
    assert cloud.api.get(f"{path}/news2").json()["missing"] == ["spo2_percent", "pulse_bpm"]
    cloud.clock.advance(6 * 3600)
    assert cloud.api.get(f"{path}/news2").json()["score"] is None


def test_only_a_doctor_chooses_scale_two_and_it_lasts(either_cloud):
    cloud = either_cloud
    path, nurse = wired(cloud, 89), cloud.client("nurse")
    assert cloud.api.get(f"{path}/news2").json()["risk"] == "low_medium"
    assert nurse.post(f"{path}/observations", json={"spo2_scale": 2}).status_code == 403
    assert (
        cloud.api.post(f"{path}/observations", json={"spo2_scale": 2}).json()["parts"]["spo2_percent"][
            "points"
        ]
        == 0
    )
    cloud.clock.advance(86_400)
    assert nurse.post(f"{path}/observations", json={"spo2_percent": 89}).json()["score"] == 0


def test_a_skin_temperature_and_the_last_wearer_s_readings_do_not_count(cloud):
    path = wired(cloud, site="skin")
    assert "temperature_c" in cloud.api.get(f"{path}/news2").json()["missing"]
    cloud.clock.advance(1)
    cloud.api.post(f"{path}/discharge")
    other = cloud.admit("Grace")
    cloud.api.post(f"/patients/{other}/assignments", json={"device_id": "cuff"}).raise_for_status()
    cloud.services.directory.publish()
    assert cloud.api.get(f"/patients/{other}/news2").json()["score"] is None
