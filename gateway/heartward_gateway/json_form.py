"""Readings as plain JSON, for senders with no outbox. The gateway gives them their numbers and time."""

import math
from collections import Counter
from datetime import datetime
from typing import Annotated, Any, Final

import msgspec
import numpy as np
from msgspec import Meta, Struct, structs

from heartward_shared import wire
from heartward_shared.clock import US_PER_S, Clock, to_us
from heartward_shared.frames import (
    MAX_ECG_FRAME_BYTES,
    MAX_SAMPLE_RATE_HZ,
    MIN_SAMPLE_RATE_HZ,
    EcgFrame,
    Frame,
    HeartRateFrame,
    PressureFrame,
    Spo2Frame,
    StatusFrame,
    TemperatureFrame,
    missing_count,
)
from heartward_shared.outbox import new_boot
from heartward_shared.wire import Received, WireError

# The most samples of a frame, each written out in full.
MAX_JSON_BYTES = 400_000
# Samples are kept to a hundredth of a microvolt, far below any sensor's noise.
MICROVOLTS_PER_COUNT = 0.01
BYTES_PER_COUNT: Final = 4
MAX_MICROVOLTS = 1e7
# Untimed ECG that arrives this close to when it is due continues the ECG before it.
ECG_JITTER_US = 2 * US_PER_S
# A sender's clock may be this far ahead.
FUTURE_TOLERANCE_US = 60 * US_PER_S

_Moment = Annotated[datetime, Meta(tz=True)]


class _Ecg(Struct, forbid_unknown_fields=True):
    sample_rate_hz: Annotated[float, Meta(ge=MIN_SAMPLE_RATE_HZ, le=MAX_SAMPLE_RATE_HZ)]
    microvolts: Annotated[
        list[Annotated[float, Meta(ge=-MAX_MICROVOLTS, le=MAX_MICROVOLTS)] | None],
        Meta(min_length=1, max_length=MAX_ECG_FRAME_BYTES // BYTES_PER_COUNT),
    ]


def _json_shape(kind: type[Frame]) -> type[Struct]:
    """The frame's own fields, with their bounds, as an object that admits no others."""
    own_fields = structs.fields(kind)[len(("device", "boot", "seq", "time_us")) :]
    return msgspec.defstruct(
        kind.__name__,
        [
            (field.name, field.type) if field.required else (field.name, field.type, field.default)
            for field in own_fields
            if field.name != "lost_frames"
        ],
        forbid_unknown_fields=True,
    )


# Each kind is known by a field that no other kind has.
_KIND_BY_FIELD: dict[str, type[Frame]] = {
    "microvolts": EcgFrame,
    "spo2_percent": Spo2Frame,
    "systolic_mmhg": PressureFrame,
    "temperature_c": TemperatureFrame,
    "heart_rate_bpm": HeartRateFrame,
    "battery_percent": StatusFrame,
    "faults": StatusFrame,
}
_SHAPES = {kind: _json_shape(kind) for kind in _KIND_BY_FIELD.values() if kind is not EcgFrame}


class JsonReader:
    """Turns devices' JSON into frames, under a boot number of its own."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._boot = new_boot()
        self._next_seq: Counter[str] = Counter()
        self._ecg_due_us: dict[str, int] = {}

    def read(self, device: str, payload: bytes) -> Received:
        """Make one frame, or raise `WireError` saying what is wrong."""
        if len(payload) > MAX_JSON_BYTES:
            raise WireError(f"the message has {len(payload):,} bytes, and the limit is {MAX_JSON_BYTES:,}")
        try:
            frame = self._frame(device, msgspec.json.decode(payload.decode("utf-8-sig"), type=dict[str, Any]))
        except wire.DECODE_ERRORS as error:
            raise WireError(error) from error
        self._next_seq[device] += 1
        return Received(frame, wire.encode(frame))

    def _frame(self, device: str, fields: dict[str, Any]) -> Frame:
        time_us = self._stated_time_us(fields.pop("time", None))
        kinds = {kind for name, kind in _KIND_BY_FIELD.items() if name in fields}
        if len(kinds) != 1:
            raise WireError(f"a message holds one reading, named by one of: {', '.join(_KIND_BY_FIELD)}")
        kind = kinds.pop()
        if kind is EcgFrame:
            return self._ecg(device, msgspec.convert(fields, _Ecg), time_us)
        values = structs.asdict(msgspec.convert(fields, _SHAPES[kind]))
        time_us = self._clock() if time_us is None else time_us
        return kind(device, self._boot, self._next_seq[device], time_us, **values)

    def _stated_time_us(self, stated: object) -> int | None:
        if stated is None:
            return None
        try:
            time_us = to_us(msgspec.convert(stated, _Moment))
        except msgspec.ValidationError as error:
            raise WireError("`time` must be like 2030-01-31T08:00:00Z, with its zone") from error
        if not 0 <= time_us <= self._clock() + FUTURE_TOLERANCE_US:
            raise WireError("`time` is in the future or before 1970; leave it out to use the gateway's clock")
        return time_us

    def _ecg(self, device: str, ecg: _Ecg, time_us: int | None) -> EcgFrame:
        if time_us is None:
            # The last sample was taken just now.
            time_us = max(0, self._clock() - round(len(ecg.microvolts) * US_PER_S / ecg.sample_rate_hz))
            if abs(self._ecg_due_us.get(device, -math.inf) - time_us) <= ECG_JITTER_US:
                time_us = self._ecg_due_us[device]
        scaled = np.rint(np.array(ecg.microvolts, dtype=np.float64) / MICROVOLTS_PER_COUNT)
        counts = np.nan_to_num(scaled, nan=missing_count(BYTES_PER_COUNT)).astype("<i4").tobytes()
        seq = self._next_seq[device]
        frame = EcgFrame(
            device,
            self._boot,
            seq,
            time_us,
            ecg.sample_rate_hz,
            MICROVOLTS_PER_COUNT,
            counts,
            BYTES_PER_COUNT,
        )
        self._ecg_due_us[device] = frame.end_us
        return frame
