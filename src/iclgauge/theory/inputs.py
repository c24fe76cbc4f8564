"""Every input that a formula can take, with its symbol, domain and default."""

import math
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Generic, TypeVar

import numpy as np

from iclgauge.arrays import Floats
from iclgauge.errors import InputError
from iclgauge.theory.magnitude import Magnitude

T = TypeVar("T")


class OutOfDomainError(Exception):
    """Carries what the value should have been."""


def _real(rule: str, holds: Callable[[float], bool] = lambda _: True) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise OutOfDomainError(rule)
        try:
            number = float(value)
        except OverflowError:
            raise OutOfDomainError(rule) from None
        if not (math.isfinite(number) and holds(number)):
            raise OutOfDomainError(rule)
        return number

    return read


def _whole(least: int, most: float = math.inf) -> Callable[[Any], int]:
    rule = f"a whole number, {least} or more" + (f" and at most {most:,}" * (most < math.inf))
    as_float = _real(rule, lambda number: number >= least and number.is_integer())

    def read(value: Any) -> int:
        exact = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
        count = int(value if exact else as_float(value))
        if count > most:
            raise OutOfDomainError(rule)
        return count

    return read


def _size(*, zero: bool, most: float = math.inf) -> Callable[[Any], Magnitude]:
    """Make a reader of sizes, which may also be a `Magnitude` or an integer beyond floats."""
    rule = "a finite number, 0 or more" if zero else "a finite number above 0"
    rule += f" and at most {most:g}" if most < math.inf else ""
    as_float = _real(rule, lambda number: number >= 0)

    def read(value: Any) -> Magnitude:
        exact = isinstance(value, Magnitude) or (type(value) is int and value >= 0)
        size = Magnitude.of(value if exact else as_float(value))
        if size.negative or size > most or not (zero or size > 0):
            raise OutOfDomainError(rule)
        return size

    return read


def _list_of(item: Callable[[Any], float], *, empty: bool = False) -> Callable[[Any], Floats]:
    def read(values: Any) -> Floats:
        rule = "a list" if empty else "a list that is not empty"
        if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
            raise OutOfDomainError(rule)
        try:
            numbers = np.array([item(value) for value in values], dtype=np.float64)
        except OutOfDomainError as error:
            raise OutOfDomainError(f"a list in which each entry is {error}") from None
        if not (empty or numbers.size):
            raise OutOfDomainError(rule)
        return numbers

    return read


def _one_of(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise OutOfDomainError("one of " + ", ".join(choices))
        return value

    return read


_signed = _real("a finite number")
_non_negative = _real("a finite number, 0 or more", lambda number: number >= 0)
_positive = _real("a finite number above 0", lambda number: number > 0)
_bound = _size(zero=False)
_amount = _size(zero=True)


class Input(Generic[T]):
    """One attribute of `Inputs`: checked when given, and an error to read when it was not."""

    def __init__(self, read: Callable[[Any], T], default: Any = None) -> None:
        self.read = read
        self.default = None if default is None else read(default)

    def __set_name__(self, _owner: type, name: str) -> None:
        self.name = name

    def __get__(self, _inputs: object, _owner: type) -> T:
        if self.default is None:
            raise InputError(f"This formula needs the input {self.name}.")
        return self.default

    def checked(self, value: Any) -> T:
        try:
            return self.read(value)
        except OutOfDomainError as rule:
            shown = "this integer" if type(value) is int and abs(value) > 1e30 else repr(value)
            raise InputError(f"{self.name} cannot be {shown[:60]}: it must be {rule}.") from None


class Inputs:
    """Checked inputs. Formulas share one vocabulary, and each reads the names that it needs."""

    # The Transformer of Def. 1-2, and the norms of Assumption 1.
    n_layers = Input(_whole(1, 10**7))  # L
    n_heads = Input(_whole(1))  # N_a
    width = Input(_whole(1))  # D
    n_examples = Input(_whole(0))  # N_e
    horizon = Input(_whole(1))  # N_c
    prompt_len = Input(_whole(1))  # N_p
    c_lip = Input(_bound, 1)  # The paper never defines it.
    b_p = Input(_bound)
    b_c = Input(_bound)
    b_w1 = Input(_bound)
    b_w2 = Input(_bound)
    b_q = Input(_bound)
    b_k = Input(_bound)
    b_v = Input(_bound)
    b_o = Input(_bound)
    vocabulary = Input(_whole(0, 10**15), 0)  # From 2 on, the loss is cross-entropy.

    # Algorithm 1, with step sizes lr0 t^-alpha.
    n_samples = Input(_whole(1))  # N
    batch_size = Input(_whole(1))  # B
    n_steps = Input(_whole(0))  # Q
    alpha = Input(_non_negative)
    lr0 = Input(_amount, 1)
    q_max = Input(_size(zero=False, most=1))  # 1/N unless given.
    loss_max = Input(_bound)  # M
    lipschitz = Input(_amount)  # G, in the parameters.
    smoothness = Input(_amount)  # gamma

    # Discrepancy and generalisation.
    beta = Input(_amount)
    delta = Input(_real("between 0 and 1, and neither", lambda number: 0 < number < 1))
    disc = Input(_signed, 0)
    q_l1 = Input(_bound, 1)
    q_l2 = Input(_amount)
    qv_l2 = Input(_amount)  # |q - v|
    epsilon = Input(_signed)
    sup_term = Input(_signed)
    output_radius = Input(_amount)
    input_lipschitz = Input(_amount)  # K
    variant = Input(_one_of("theorem3", "lemma3"), "theorem3")
    a_l1 = Input(_amount)
    a_l2 = Input(_amount)
    n_params = Input(_whole(0))
    param_radius = Input(_amount)
    scenario = Input(
        _one_of("beta_smooth", "beta_nonsmooth", "iid", "shift_smooth", "shift_nonsmooth")
    )
    zeta1 = Input(_real("from 0 to 1, as a batch is N^zeta1", lambda number: 0 <= number <= 1), 0)
    zeta2 = Input(_non_negative, 0)
    zeta3 = Input(_signed, 0)
    zeta4 = Input(_signed, 0)

    # Rollouts.
    step_risks = Input(_list_of(_non_negative))
    lag_lipschitz = Input(_list_of(_non_negative, empty=True))

    # Estimators.
    eigenvalues = Input(_list_of(_signed))
    b_norms = Input(_list_of(_non_negative))
    constant = Input(_signed)
    radius = Input(_non_negative)
    losses = Input(_list_of(_non_negative))
    repeat = Input(_whole(1), 1)

    # The paper's synthetic tasks.
    train_means = Input(_list_of(_signed))
    target_mean = Input(_signed)
    demo_mean = Input(_signed)
    variance = Input(_positive)
    dim = Input(_whole(1, 10**15), 1)
    component = Input(_whole(0))
    step = Input(_whole(1, 10**5))
    noise_variance = Input(_amount)
    prior_weights = Input(_list_of(_non_negative))
    prior_means = Input(_list_of(_signed))
    prior_variance = Input(_amount)
    reading = Input(_one_of("vector", "scalar"), "vector")

    def __init__(self, given: Mapping[str, Any]) -> None:
        for name, value in given.items():
            if name not in INPUTS:
                near = get_close_matches(name, INPUTS, n=1)
                hint = f"Did you mean {near[0]}?" if near else "A formula's `inputs` lists its own."
                raise InputError(f"No formula has an input called {name}. {hint}")
            vars(self)[name] = INPUTS[name].checked(value)
        if "n_samples" in given:
            vars(self).setdefault("q_max", Magnitude.of(self.n_samples) ** -1)
            if "batch_size" in given and self.batch_size > self.n_samples:
                raise InputError(
                    f"batch_size {self.batch_size} is above n_samples {self.n_samples}, but a "
                    "batch holds distinct samples. Lower batch_size."
                )


INPUTS = {name: entry for name, entry in vars(Inputs).items() if isinstance(entry, Input)}


def require_at_most(limit: int, terms: int, what: str) -> None:
    """Refuse a sum of too many terms."""
    if terms > limit:
        raise InputError(f"{what} can be at most {limit:,} here, as the terms are summed singly.")
