"""Gather what patients' wearables currently say, from what the monitor publishes."""

from collections import defaultdict
from collections.abc import Sequence

from heartward_analysis.verdict import Evidence, Vitals
from heartward_cloud.buffer.contents import Buffer, reading_key
from heartward_cloud.buffer.directory import Directory
from heartward_cloud.history import VITAL_KINDS
from heartward_shared.clock import US_PER_S
from heartward_shared.frames import HeartRateFrame, PressureFrame, Spo2Frame, TemperatureFrame, VitalFrame

# Three of the monitor's summaries. An older one means that the signal or the monitor has stopped.
FRESH_US = 30 * US_PER_S
# A reading stands until its device has missed this many more.
MISSED_READINGS = 2


def gather(
    buffer: Buffer, directory: Directory, patient_ids: Sequence[str], now_us: int
) -> dict[str, Evidence]:
    """Give each patient's ECG summary and vital signs, leaving out what is stale or was another's."""
    worn = {each.device_id: each for patient_id in patient_ids for each in directory.worn_by(patient_id)}
    frames = buffer.readings.some(
        [reading_key(device_id, kind) for device_id in worn for kind in VITAL_KINDS]
    )
    values: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for frame in sorted(frames.values(), key=lambda each: each.time_us):
        valid_us = FRESH_US + (1 + MISSED_READINGS) * directory.devices[frame.device].interval_s * US_PER_S
        if worn[frame.device].covers(frame.time_us) and now_us - frame.time_us <= valid_us:
            values[worn[frame.device].patient_id] |= _values(frame)
    summaries = {
        patient_id: dated.summary
        for patient_id, dated in buffer.summaries.some(patient_ids).items()
        if now_us - dated.time_us <= FRESH_US
    }
    return {each: Evidence(summaries.get(each), Vitals(**values[each])) for each in patient_ids}


def _values(frame: VitalFrame) -> dict[str, float]:
    match frame:
        case Spo2Frame():
            pulse = {"heart_rate_bpm": frame.pulse_bpm} if frame.pulse_bpm else {}
            return {"spo2_percent": frame.spo2_percent, **pulse}
        case PressureFrame():
            return {"systolic_mmhg": frame.systolic_mmhg, "diastolic_mmhg": frame.diastolic_mmhg}
        case TemperatureFrame():
            return {"core_temperature_c": frame.temperature_c} if frame.site == "core" else {}
        case HeartRateFrame():
            return {"heart_rate_bpm": frame.heart_rate_bpm} if frame.heart_rate_bpm else {}
