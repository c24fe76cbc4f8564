"""Numbers held as logarithms, because the paper's constants pass 10^308."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_HALF_EVEN, Context
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from iclgauge.errors import InputError

LN_10 = math.log(10)


@dataclass(frozen=True, eq=False)
class Magnitude:
    """A number, or an array of them, with the usual arithmetic done on its natural logarithm.

    >>> round((Magnitude.of(10) ** 400 + 1).log10)
    400
    """

    ln: Any
    """-inf for zero; inf where even the logarithm overflows."""
    negative: bool = False
    """Set only by `shifted`, as the last step of a formula. Arithmetic refuses such a number."""

    __array_ufunc__ = None  # So that `array * magnitude` comes here and is not looped by NumPy.

    @staticmethod
    def of(number: "Operand") -> "Magnitude":
        if isinstance(number, Magnitude):
            return number
        if isinstance(number, int):  # Python's integers can pass the range of floats.
            return Magnitude(math.log(number) if number else -math.inf)
        with np.errstate(divide="ignore"):
            return Magnitude(np.log(np.asarray(number, dtype=np.float64)))

    @property
    def log10(self) -> float:
        return float(_ln(self)) / LN_10

    @property
    def value(self) -> float:
        """As a float, which is infinite past 10^308."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.ln)) * (-1 if self.negative else 1)

    def __add__(self, other: "Operand") -> "Magnitude":
        return Magnitude(np.logaddexp(_ln(self), _ln(other)))

    def __mul__(self, other: "Operand") -> "Magnitude":
        ours, theirs = _ln(self), _ln(other)
        with np.errstate(invalid="ignore", over="ignore"):
            # An infinite logarithm stands for a finite number, so zero times it is zero.
            return Magnitude(np.where(np.minimum(ours, theirs) == -np.inf, -np.inf, ours + theirs))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: "Operand") -> "Magnitude":
        return self * Magnitude(-_ln(other))

    def __pow__(self, exponent: ArrayLike) -> "Magnitude":
        base, power = _ln(self), np.asarray(exponent, dtype=np.float64)
        with np.errstate(invalid="ignore", over="ignore"):
            return Magnitude(np.where((power == 0) | (base == 0), 0.0, base * power))

    def __lt__(self, other: "Magnitude | float") -> bool:
        return bool(_ln(self) < _ln(other))

    def __gt__(self, other: "Magnitude | float") -> bool:
        return bool(_ln(self) > _ln(other))

    def sum(self) -> "Magnitude":
        return Magnitude(np.logaddexp.reduce(np.ravel(_ln(self)), initial=-np.inf))

    def mean(self) -> "Magnitude":
        return self.sum() / int(np.size(self.ln))

    def shifted(self, offset: float) -> "Magnitude":
        """Add a number of either sign."""
        if offset >= 0:
            return self + offset
        smaller, larger = sorted([float(_ln(self)), math.log(-offset)])
        difference = Magnitude(larger) * abs(math.expm1(smaller - larger))
        return Magnitude(difference.ln, negative=self < -offset)

    def __repr__(self) -> str:
        if np.ndim(self.ln) or self.negative:
            return f"Magnitude(ln={self.ln}, negative={self.negative})"
        return format_log10(self.log10)


Operand = Magnitude | float | np.ndarray[Any, Any]


def _ln(number: Operand) -> Any:
    magnitude = Magnitude.of(number)
    if magnitude.negative:
        raise InputError(
            f"The result is negative ({magnitude.value:.6g}) and has no logarithm. Read `.value`."
        )
    return magnitude.ln


def format_log10(log10: float, *, round_up: bool = False) -> str:
    """Format a number from its logarithm. Round a bound up, so that it stays a bound.

    >>> [format_log10(x) for x in (-math.inf, -4.1, -1, 21.61, 4.507e112)]
    ['0', '7.94e-5', '0.1', '10^21.6', '10^(4.5e112)']
    >>> format_log10(21.61, round_up=True), format_log10(-0.4, round_up=True)
    ('10^21.7', '0.399')
    """
    if math.isinf(log10):
        return "0" if log10 < 0 else ">10^(1e307)"

    def rounded(number: float, digits: int) -> float:
        context = Context(digits, ROUND_CEILING if round_up else ROUND_HALF_EVEN)
        return float(context.create_decimal(f"{number:.12g}"))

    if -100 < log10 < 6:
        return f"{rounded(10**log10, 3):g}".replace("e-0", "e-")
    if abs(log10) < 1e5:
        return f"10^{rounded(log10, len(str(int(abs(log10)))) + 1):.1f}"
    return f"10^({rounded(log10, 2):.1e})".replace("e+0", "e").replace("e+", "e")
