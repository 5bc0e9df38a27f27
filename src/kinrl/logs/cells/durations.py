"""Stretches of time as people write them."""

import re

from kinrl.errors import InputError

_DAYS = {"s": 1 / 86_400, "m": 1 / 1440, "h": 1 / 24, "d": 1.0, "w": 7.0, "y": 365.25}


def days_of(text: str, flag: str) -> float:
    match = re.fullmatch(r"\s*([0-9]{1,9}(?:\.[0-9]+)?)\s*([smhdwy])\s*", str(text).lower())
    if match is None:
        raise InputError(f"{flag} must be a number and one of s, m, h, d, w or y, such as 7d, not {text!r}.")
    return float(match[1]) * _DAYS[match[2]]
