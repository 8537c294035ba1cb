"""Telling ECG leads from a file's other signals, and picking one."""

import re
from collections.abc import Sequence

from heartward_shared.formats.channels import Channel
from heartward_shared.formats.recording import RecordingError
from heartward_shared.formats.units import fold, microvolts_per

_PREFIX = re.compile(r"^(?:(?:e[ck]g|lead)[\s_:-]*)+(?=\w)")
_ECG = re.compile(r"e[ck]g|экг|心[電电]|^lead|^(?:(?:ml|d)?i{1,3}|av[rlf]|m?v\d?r?|(?:mcl|c[mcs]|d)\d)$")
_OTHER = re.compile(
    r"eeg|emg|eog|resp|pleth|ppg|spo2|sao2|pulse|temp|heart.?rate|bpm|marker|event|annot|status|battery"
    r"|(?<![a-z])(?:abp|art|bp|cvp|pap|hr|rr|ibi|acc[a-z]*|gyro[a-z]*|quality|label|beat|id)(?![a-z])"
)
# More names than this make an error hard to read.
_NAMES_SHOWN = 16


def names_ecg(name: str) -> bool:
    """Whether a signal's name is that of an ECG or of one of its leads."""
    return _ECG.search(fold(name)) is not None


def ecg_leads(channels: Sequence[Channel]) -> list[Channel]:
    """The channels named as ECG leads or, if none is, those that could be one."""
    possible = [channel for channel in channels if not _OTHER.search(fold(channel.name))]
    leads = (
        [channel for channel in possible if names_ecg(channel.name)]
        or [channel for channel in possible if microvolts_per(channel.unit or "")]
        or [channel for channel in possible if channel.unit is None]
    )
    if not leads:
        raise RecordingError(
            f"it has no ECG lead among its signals ({_list(channels)}); name one with --lead"
        )
    return leads


def find_lead(channels: Sequence[Channel], name: str) -> Channel:
    """Find a channel by name: exactly, else in any case, else without a leading `ECG` or `Lead`."""
    for form in (str, fold, _bare):
        for channel in channels:
            if form(channel.name) == form(name):
                return channel
    raise RecordingError(f"it has no lead {name!r}; its signals are {_list(channels)}")


def _bare(name: str) -> str:
    return _PREFIX.sub("", fold(name))


def _list(channels: Sequence[Channel]) -> str:
    names = ", ".join(repr(channel.name) for channel in channels[:_NAMES_SHOWN])
    return names + (", …" if len(channels) > _NAMES_SHOWN else "")
