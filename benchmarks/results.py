"""A line of the table that the benchmarks print."""

from collections.abc import Sequence
from statistics import median

Line = tuple[str, str, str]  # what, measured, verdict


def figure(what: str, values: Sequence[float], unit: str) -> Line:
    low, middle, high = (_number(pick(values)) for pick in (min, median, max))
    return what, f"{middle} {unit} ({low} to {high})", ""


def at_least(what: str, value: float, target: float, unit: str = "x") -> Line:
    return what, f"{_number(value)}{unit}", f"at least {target}{unit}: {_verdict(value >= target)}"


def at_most(what: str, value: float, target: float, unit: str = "x") -> Line:
    return what, f"{_number(value)}{unit}", f"at most {target}{unit}: {_verdict(value <= target)}"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
