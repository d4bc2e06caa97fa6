"""Reads price labels such as "€1.234,50" and "$1,234.50"."""

import re
from typing import NamedTuple

# A currency's sign: its code, the mark between thousands, and the mark before the cents.
STYLES = {"€": ("EUR", ".", ","), "$": ("USD", ",", "."), "£": ("GBP", ",", ".")}


class Price(NamedTuple):
    cents: int
    currency: str


def parse(label: str) -> Price:
    if label[:1] in STYLES:
        currency, thousands, point = STYLES[label[0]]
        pattern = rf"(\d{{1,3}}(?:[{thousands}]\d{{3}})*)[{point}](\d\d)"
        if match := re.fullmatch(pattern, label[1:]):
            return Price(int(match[1].replace(thousands, "") + match[2]), currency)
    raise ValueError(f"{label!r} is not a price")
