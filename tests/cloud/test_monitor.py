"""The live monitor and the review of gaps, on real ECG."""

from datetime import datetime

import numpy as np
import pytest

from heartward_analysis.ecg import EcgAnalyser, analyse_ecg
from heartward_cloud.archive.archiver import Archiver
from heartward_cloud.buffer.streams import id_before, shard_key, shard_of
from heartward_cloud.monitor.live import LiveMonitor
from heartward_cloud.monitor.review import Reviewer
from heartward_cloud.worker import StalledError
from heartward_shared.clock import US_PER_S, to_us
from heartward_shared.formats import read_recording
from heartward_shared.frames import Spo2Frame
from heartward_shared.messages import Lane
from tests.support.cloud import ecg_frames, settle

RATE_HZ = 360
# Ten seconds without a beat, long enough to restart a monitor in the middle of.
ARREST_S = (60, 70)


@pytest.fixture(scope="module")
def counts(data_dir):
    """Two minutes of record 100, with an arrest cut into its baseline."""
    whole = np.concatenate(list(read_recording(data_dir / "mitdb/100.hea").count_chunks()))
    signal = whole[: 120 * RATE_HZ].copy()
    first, last = (seconds * RATE_HZ for seconds in ARREST_S)
    signal[first:last] = np.median(signal) + np.random.default_rng(0).normal(0, 2, last - first)
    return signal


class Bed:
    def __init__(self, cloud, counts, device="ecg"):
        self.cloud = cloud
        self.start_us = cloud.clock()
        self.patient = cloud.admit(device, wearing={device: "ecg"})
        self.frames = ecg_frames(device, counts, self.start_us, rate_hz=float(RATE_HZ))

    def play(self, first_s, last_s, *workers, step_s=2):
        for second in range(first_s, last_s, step_s):
            self.cloud.clock.time_us = self.start_us + (second + step_s) * US_PER_S
            self.cloud.deliver(self.frames[second : second + step_s])
            for worker in workers:
                worker.step()

    def seconds(self, text):
        return text and (to_us(datetime.fromisoformat(text)) - self.start_us) / US_PER_S

    def arrests(self):
        found = self.cloud.alerts(patient_id=self.patient, kind="asystole")
        return [
            (self.seconds(each["onset_at"]), self.seconds(each["ended_at"]), each["late"]) for each in found
        ]

    def beats(self):
        listed = self.cloud.api.get(f"/patients/{self.patient}/beats").json()["beats"]
        return [self.seconds(each["at"]) for each in listed], "".join(each["label"] for each in listed)


def near(seconds):
    return pytest.approx(seconds, abs=4)


def test_the_live_path_finds_what_the_whole_file_analysis_does(cloud, data_dir):
    recording = read_recording(data_dir / "mitdb/232.hea")
    counts = np.concatenate(list(recording.count_chunks()))[: 200 * RATE_HZ]
    bed, monitor, archiver = Bed(cloud, counts), LiveMonitor(cloud.services), Archiver(cloud.services)
    bed.play(0, 200, monitor, archiver)
    settle(cloud, monitor, archiver)
    cloud.services.board.record()
    cloud.services.redis.flushall()

    expected = analyse_ecg(counts * 5.0, RATE_HZ)
    times_s, labels = bed.beats()
    assert labels == expected.beat_labels
    assert times_s == pytest.approx(expected.beat_times_s.tolist(), abs=1e-5)
    assert {each["kind"] for each in cloud.alerts()} == {each.kind for each in expected.alerts} != set()
    assert not Reviewer(cloud.services).step()


def test_a_monitor_restarted_in_an_episode_keeps_its_one_alert_and_ends_it(cloud, counts):
    bed, first = Bed(cloud, counts), LiveMonitor(cloud.services)
    bed.play(0, 68, first)
    assert bed.arrests() == [(near(60), None, False)]
    second = LiveMonitor(cloud.services)
    with pytest.raises(StalledError):
        second.step()

    first.close()
    bed.play(68, 100, second)
    assert bed.arrests() == [(near(60), near(70), False)]
    assert np.diff(bed.beats()[0]).min() > 0.3


def test_a_restart_that_fills_an_old_hole_does_not_keep_it_from_review(cloud, counts):
    bed, first, archiver = Bed(cloud, counts), LiveMonitor(cloud.services), Archiver(cloud.services)
    bed.play(0, 56, first)
    bed.play(76, 100, first)
    cloud.deliver(bed.frames[56:76])
    first.close()
    second = LiveMonitor(cloud.services)
    bed.play(100, 120, second, archiver)
    settle(cloud, second, archiver, Reviewer(cloud.services))
    assert bed.arrests() == [(near(60), near(70), True)]


def test_ending_one_alert_leaves_anothers_recovery_to_take_its_time(cloud):
    patient, monitor = cloud.admit(wearing={"ox": "spo2"}), LiveMonitor(cloud.services)
    for seq in range(60):
        cloud.clock.advance(1)
        cloud.deliver([Spo2Frame("ox", 1, seq, cloud.clock(), 98 if 36 <= seq < 50 else 70, 170)])
        monitor.step()
        if seq == 35:
            (racing,) = cloud.alerts(kind="extreme_tachycardia")
            cloud.api.post(f"/alerts/{racing['id']}/end").raise_for_status()
    assert [each["ended_at"] for each in cloud.alerts(patient_id=patient, kind="severe_desaturation")] == [
        None
    ]


def test_silence_leaves_an_alert_active(cloud, counts):
    bed, monitor = Bed(cloud, counts), LiveMonitor(cloud.services)
    bed.play(40, 68, monitor)
    settle(cloud, monitor)
    assert bed.arrests() == [(near(60), None, False)]


def test_an_alert_ended_by_hand_comes_back_if_its_cause_lasts(cloud):
    patient, monitor = cloud.admit(wearing={"ox": "spo2"}), LiveMonitor(cloud.services)
    for seq in range(12):
        cloud.clock.advance(1)
        cloud.deliver([Spo2Frame("ox", 1, seq, cloud.clock(), 70, 80)])
        monitor.step()
        if seq == 5:
            cloud.api.post(f"/alerts/{cloud.alerts()[0]['id']}/end").raise_for_status()
    found = cloud.alerts(patient_id=patient, kind="severe_desaturation")
    assert [each["ended_by"] for each in found] == ["doctor", None]


def test_a_patients_own_limits_apply_at_once(cloud, counts):
    bed, monitor = Bed(cloud, counts), LiveMonitor(cloud.services)
    bed.play(0, 10, monitor)
    cloud.api.put(f"/patients/{bed.patient}/limits", json={"bradycardia_bpm": 80}).raise_for_status()
    cloud.services.directory.publish()
    bed.play(10, 58, monitor)
    assert [each["kind"] for each in cloud.alerts()] == ["bradycardia"]


def test_an_episode_in_a_gap_that_is_filled_later_is_one_late_alert(either_cloud, counts):
    cloud = either_cloud
    bed, monitor, archiver = Bed(cloud, counts), LiveMonitor(cloud.services), Archiver(cloud.services)
    bed.play(0, 50, monitor, archiver, step_s=5)
    bed.play(90, 120, monitor, archiver, step_s=5)
    assert bed.arrests() == []

    for _ in range(2):
        cloud.deliver(bed.frames, Lane.BACKLOG)
        settle(cloud, monitor, archiver, Reviewer(cloud.services))
    assert bed.arrests() == [(near(60), near(70), True)]
    assert bed.beats()[0] == pytest.approx(analyse_ecg(counts * 5.0, RATE_HZ).beat_times_s.tolist(), abs=0.05)


@pytest.mark.parametrize("missed_s", [range(50, 75), range(50, 51), range(0)])
def test_a_short_break_changes_no_beat_and_needs_no_review(cloud, counts, missed_s):
    bed, monitor, archiver = Bed(cloud, counts), LiveMonitor(cloud.services), Archiver(cloud.services)
    bed.play(0, 50, monitor, archiver)
    for _ in range(20):
        cloud.clock.advance(2)
        monitor.step()
    cloud.deliver(bed.frames[missed_s.stop or 50 : 90])
    monitor.step()
    cloud.deliver(bed.frames[:90], Lane.BACKLOG)
    archiver.step()
    monitor.step()
    assert bed.arrests() == [(near(60), near(70), False)]

    bed.play(90, 120, monitor, archiver)
    settle(cloud, monitor, archiver)
    assert bed.beats()[0] == pytest.approx(analyse_ecg(counts * 5.0, RATE_HZ).beat_times_s.tolist(), abs=1e-3)
    assert not Reviewer(cloud.services).step()


def test_an_alert_in_a_streams_very_last_seconds_does_not_wait_for_more(cloud, counts):
    bed, monitor = Bed(cloud, counts), LiveMonitor(cloud.services)
    bed.play(0, 64, monitor)
    cloud.deliver(
        ecg_frames(
            "ecg", counts[64 * RATE_HZ :][: RATE_HZ * 9 // 10], cloud.clock(), rate_hz=360.0, first_seq=64
        )
    )
    monitor.step()
    assert bed.arrests() == []
    for _ in range(6):
        cloud.clock.advance(2)
        monitor.step()
    assert bed.arrests() == [(near(60), None, False)]


def test_an_arrest_ended_by_hand_comes_back_with_no_beat_lost(cloud, counts):
    bed, monitor = Bed(cloud, counts), LiveMonitor(cloud.services)
    bed.play(0, 66, monitor, step_s=1)
    cloud.api.post(f"/alerts/{cloud.alerts(kind='asystole')[0]['id']}/end").raise_for_status()
    bed.play(66, 120, monitor, step_s=1)
    settle(cloud, monitor)
    assert bed.arrests() == [(near(60), near(66), False), (near(66), near(70), False)]
    assert bed.beats()[0] == pytest.approx(analyse_ecg(counts * 5.0, RATE_HZ).beat_times_s.tolist(), abs=1e-5)


def test_review_waits_for_a_backlog_that_is_still_landing_but_not_for_ever(cloud, counts):
    bed, archiver, reviewer = Bed(cloud, counts), Archiver(cloud.services), Reviewer(cloud.services)
    cloud.clock.advance(1000)
    reviewed = []
    for first in range(0, 120, 4):
        cloud.deliver(bed.frames[first : first + 4], Lane.BACKLOG)
        archiver.step()
        reviewed.append(reviewer.step())
        cloud.clock.advance(5)
    assert reviewed.index(True) == 26
    assert bed.arrests() == [(near(60), near(70), True)]


def test_a_device_moved_during_an_outage_alerts_for_whoever_wore_it(cloud, counts):
    bed, other = Bed(cloud, counts), cloud.admit("Ben")
    cloud.clock.advance(30)
    cloud.api.post(f"/patients/{bed.patient}/discharge").raise_for_status()
    cloud.api.post(f"/patients/{other}/assignments", json={"device_id": "ecg"}).raise_for_status()
    cloud.clock.advance(90)
    cloud.deliver(bed.frames, Lane.BACKLOG)
    settle(cloud, Archiver(cloud.services), Reviewer(cloud.services))
    assert [(each["patient_id"], each["late"]) for each in cloud.alerts(kind="asystole")] == [(other, True)]


class Fragile(EcgAnalyser):
    """Fails a whole batch on a sample of exactly 150 mV."""

    poisoned = False

    def feed(self, key, microvolts):
        self.poisoned |= 150_000 in microvolts
        super().feed(key, microvolts)

    def step(self):
        if self.poisoned:
            raise FloatingPointError
        return super().step()


def test_signal_that_makes_analysis_throw_harms_no_other_patient(cloud, counts):
    bed, bad = Bed(cloud, counts), Bed(cloud, np.full(len(counts), 30_000), "bad")
    monitor = LiveMonitor(cloud.services, Fragile)
    bed.play(0, 58, monitor)
    for second in range(58, 90, 2):
        bad.play(second, second + 2)
        bed.play(second, second + 2, monitor)
    assert bed.arrests() == [(near(60), near(70), False)]
    assert bed.beats()[0] == pytest.approx(
        analyse_ecg(counts * 5.0, RATE_HZ).beat_times_s[: len(bed.beats()[0])], abs=1e-5
    )


def test_the_monitor_knows_how_long_its_frames_waited(cloud, counts):
    bed, monitor = Bed(cloud, counts), LiveMonitor(cloud.services)
    redis, key = cloud.services.redis, shard_key(shard_of(bed.patient), "live")
    bed.play(0, 2)
    ((_, fields),) = redis.xrange(key)
    redis.delete(key)
    redis.xadd(key, fields, id=id_before(redis, 30))
    monitor.step()
    assert monitor.lag_us >= 30 * US_PER_S
    monitor.step()
    assert monitor.lag_us == 0
