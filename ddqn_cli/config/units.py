"""Counts as people type them (4M, 4e6, 10000steps, 10%), and as they like to read them."""

import re
from decimal import Decimal

_QUANTITY = re.compile(r"(\d[\d_]*\.?\d*(?:e[+-]?\d{1,2})?) ?([km]?) ?(%|[a-z]*?)s?", re.I)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}
_LARGEST = 10**15


def split_quantity(value: object) -> tuple[Decimal, str]:
    """The number and its unit in the singular: `10ksteps` is (10000, "step")."""
    match = _QUANTITY.fullmatch(str(value).strip())
    # A bare trailing "s" would be seconds, which no count is in.
    if not match or (not match[3] and match[0][-1] in "sS"):
        raise ValueError("expected a count that is not negative, such as 4000, 250k or 4M")
    number = Decimal(match[1].replace("_", "")) * _MULTIPLIERS[match[2].lower()]
    if number > _LARGEST:
        raise ValueError(f"the largest count is {_LARGEST:.0e}")
    return number, match[3].lower()


def whole(number: Decimal) -> int:
    if number != int(number):
        raise ValueError("expected a whole number")
    return int(number)


def parse_count(value: object) -> int:
    number, unit = split_quantity(value)
    if unit:
        raise ValueError("expected a count without a unit, such as 4000, 250k or 4M")
    return whole(number)


def parse_frames(value: object, frame_skip: int, budget: int | None) -> int:
    """A length in frames, from frames, steps, or a share of `budget` where there is one."""
    number, unit = split_quantity(value)
    if unit == "%" and budget is not None:
        return int((number * budget / 100).to_integral_value("ROUND_CEILING"))
    if unit == "step":
        return whole(number) * frame_skip
    if unit in ("", "frame"):
        return whole(number)
    share = "" if budget is None else ", or a share of the budget (10%)"
    raise ValueError(f"expected frames (4M) or steps (10000steps){share}")


def format_count(count: float) -> str:
    """A count in the shortest form that loses nothing: 1.5M, 250k, 3,217."""
    if count >= 10**6 and count % 10**4 == 0:
        return f"{count / 10**6:,.12g}M"
    if 10**4 <= count < 10**6 and count % 10**3 == 0:
        return f"{count / 10**3:g}k"
    return f"{count:,.2f}".rstrip("0").rstrip(".")


def counted(count: float, noun: str) -> str:
    return f"{format_count(count)} {noun}{'' if count == 1 else 's'}"


def format_score(score: float) -> str:
    """At least three significant digits, whatever the task's unit: 4,683, 20.2, 0.74, 0.0062."""
    size = abs(score)
    return f"{score:,.0f}" if size >= 1000 else f"{score:.1f}" if size >= 10 else f"{score:.3g}"


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
