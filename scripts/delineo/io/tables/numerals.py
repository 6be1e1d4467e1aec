"""Parses numbers, lengths and gestational ages as people and spreadsheets write them."""

import math
import re
import unicodedata

MM_PER_UNIT = {
    r"mm|millimet(?:er|re)s?": 1.0,
    r"cm|centimet(?:er|re)s?": 10.0,
    r"[uμ]m|microns?|micromet(?:er|re)s?|mpp": 0.001,
    r"nm|nanomet(?:er|re)s?": 1e-6,
    r"m|met(?:er|re)s?": 1000.0,
}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.I)
_LENGTH = re.compile(r"(.*?)(?:(mm|cm|[uµμ]m)(?: ?/ ?(?:px|pixel))?)?", re.I | re.DOTALL)
_WEEKS_AND_DAYS = re.compile(r"(\d+)\s*(?:\+|(?:weeks?|wks?|w)\s*[+,]?)\s*(?:([0-6])\s*(?:days?|d|/7)?)?", re.I)


def parse_number(text: str) -> float | None:
    """A finite number with a decimal point or comma, else None. No value read here needs digit grouping."""
    text = unicodedata.normalize("NFKC", text).strip().replace("−", "-")
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def parse_unit_factor(text: str) -> float | None:
    """Millimetres per unit, for the unit of length that is a word of `text`."""
    return next((mm for unit, mm in MM_PER_UNIT.items() if re.search(rf"\b(?:{unit})\b", text.casefold())), None)


def parse_length(text: str, mm_per_unit: float = 1.0) -> float | None:
    """A length in millimetres, else None. A unit in `text` overrides `mm_per_unit`."""
    match = _LENGTH.fullmatch(text)
    if not match or (number := parse_number(match[1])) is None:
        return None
    return number * (parse_unit_factor(match[2]) or 1.0 if match[2] else mm_per_unit)


def parse_weeks(text: str) -> float | None:
    """Weeks from 20.4, 20+3 or 20w3d, else None."""
    match = _WEEKS_AND_DAYS.fullmatch(text)
    return int(match[1]) + int(match[2] or 0) / 7 if match else parse_number(text)
