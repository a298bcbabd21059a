"""Units of length and time, which each format spells in its own way."""

LENGTHS = {
    "Å": "angstrom",
    "pm": "picometer",
    "nm": "nanometer",
    "µm": "micrometer",
    "mm": "millimeter",
    "cm": "centimeter",
    "m": "meter",
    "in": "inch",
}
TIMES = {
    "ns": "nanosecond",
    "µs": "microsecond",
    "ms": "millisecond",
    "s": "second",
    "min": "minute",
    "h": "hour",
}
NAMES = LENGTHS | TIMES
_SYMBOLS = {name: symbol for symbol, name in NAMES.items()} | {
    **dict.fromkeys(("um", "μm", "micron", "\\u00b5m"), "µm"),
    **dict.fromkeys(("pixel", "dimensionless"), ""),
    **{"us": "µs", "sec": "s", "msec": "ms", "hr": "h", "pix": ""},
}


def symbol(unit: object) -> str:
    """Return a unit's symbol: ``"µm"`` for ``"microns"``, ``""`` for pixels, or else as it is."""
    text = str(unit or "").strip()
    word = text.lower().replace("metre", "meter")
    return _SYMBOLS.get(word, _SYMBOLS.get(word.removesuffix("s"), text))
