"""The fields that sensors' packets are made of."""

import struct
from datetime import datetime

from heartward_shared.errors import HeartwardError


class PacketError(HeartwardError):
    """A packet does not follow its layout."""


class Fields:
    """Reads a packet's little-endian fields in order."""

    def __init__(self, packet: bytes) -> None:
        self._packet = packet
        self._position = 0

    def take(self, size: int) -> bytes:
        """The next bytes."""
        self._position += size
        if self._position > len(self._packet):
            raise PacketError(f"a packet of {len(self._packet)} bytes ends before its last field")
        return self._packet[self._position - size : self._position]

    def array(self, item_size: int) -> bytes:
        """All that is left, which must be one or more whole items."""
        left = len(self._packet) - self._position
        if not left or left % item_size:
            raise PacketError(f"{left} bytes are not a whole number of {item_size}-byte values")
        return self.take(left)

    def unsigned(self, size: int) -> int:
        """An unsigned integer."""
        return int.from_bytes(self.take(size), "little")

    def sfloat(self) -> float | None:
        """An IEEE 11073 number of two bytes, or None for NaN, an infinity and the reserved words."""
        return _decimal(self.unsigned(2), mantissa_bits=12, exponent_bits=4)

    def long_float(self) -> float | None:
        """The same in four bytes."""
        return _decimal(self.unsigned(4), mantissa_bits=24, exponent_bits=8)

    def date_time(self) -> datetime | None:
        """What a sensor's clock showed, in a zone that it does not name, or None where it is unknown."""
        year, month, day, hour, minute, second = struct.unpack("<H5B", self.take(7))
        try:
            return datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
        except ValueError:
            return None


def _decimal(word: int, *, mantissa_bits: int, exponent_bits: int) -> float | None:
    if abs(word - (1 << (mantissa_bits - 1))) <= 2:
        return None
    exponent, mantissa = divmod(word, 1 << mantissa_bits)
    return float(f"{_signed(mantissa, mantissa_bits)}e{_signed(exponent, exponent_bits)}")


def _signed(value: int, bits: int) -> int:
    return value - ((value >> (bits - 1)) << bits)
