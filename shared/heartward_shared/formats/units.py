"""Units of voltage, as files spell them."""

import unicodedata

_SPELLINGS = {
    1e-3: "nv nanovolt nanovolts",
    1.0: "uv µv microv microvolt microvolts mikrovolt microvolti microvoltios мкв 微伏 マイクロボルト",
    1e3: "mv milliv millivolt millivolts milivoltios мв 毫伏",
    1e6: "v volt volts",
}


def fold(text: str) -> str:
    """Reduce a name to the form in which names are compared."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


_MICROVOLTS = {fold(name): size for size, names in _SPELLINGS.items() for name in names.split()}


def microvolts_per(unit: str) -> float | None:
    """The size of a unit, or None if it is not one of voltage."""
    return _MICROVOLTS.get(fold(unit))
