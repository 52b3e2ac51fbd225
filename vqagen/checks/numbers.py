"""A number exchanged for another. The guard's models read "900" and "901" as nearly the same word."""

import re
from decimal import Decimal

_NUMBER = re.compile(r"[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?")


def _numbers(text: str) -> set[Decimal]:
    return {Decimal(digits.replace(",", "")) for digits in _NUMBER.findall(text)}


def exchanges_number(original: str, rewrite: str) -> bool:
    """A number that only goes, or only comes, may have been spelled out on one side. That is left to the models."""
    before, after = _numbers(original), _numbers(rewrite)
    return bool(before - after and after - before)
