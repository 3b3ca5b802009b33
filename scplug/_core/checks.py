"""Checks of settings and keys, with messages that name the remedy."""

import difflib
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np


def listed(names: Iterable[Any], most: int = 5) -> str:
    """Quote the first few `names` for a message."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def suggest(key: Any, known: Iterable[Any]) -> str:
    """Make a sentence that offers the `known` names nearest to `key`, or else the first few."""
    by_lower_case = {str(name).lower(): name for name in known if name is not None}
    near = difflib.get_close_matches(str(key).lower(), by_lower_case)
    if near:
        return f"Did you mean {listed(by_lower_case[name] for name in near)}?"
    return f"It has {listed(by_lower_case.values(), 10)}." if by_lower_case else "It is empty."


def look_up(mapping: Mapping[str, Any] | Any, key: str, where: str) -> Any:
    """Return ``mapping[key]``, or raise a KeyError that lists the near keys. `where` is, say, ``"adata.obs"``."""
    known = list(getattr(mapping, "columns", mapping))
    if not isinstance(key, str):
        raise ValueError(f"Expected the name of an entry of `{where}`, not a {type(key).__name__}. Pass its key.")
    if key not in known:
        raise KeyError(f"{key!r} is not in `{where}`. {suggest(key, known)}")
    return mapping[key]


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"`{name}` must be one of {listed(choices, len(choices))}, not {value!r}.")


def check_count(name: str, value: Any, low: int = 1, high: float = np.inf) -> int:
    """Require a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        bounds = f"of at least {low:,}" if high == np.inf else f"from {low:,} to {high:,}"
        raise ValueError(f"`{name}` must be a whole number {bounds}, not {value!r}.")
    return int(value)


def check_number(name: str, value: Any, low: float = 0, high: float = np.inf, *, closed: bool = False) -> float:
    """Require a finite number between `low` and `high`, which count only if `closed`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else np.nan
    if not np.isfinite(number) or not (low <= number <= high if closed else low < number < high):
        above, below = ("of at least", "at most") if closed else ("above", "below")
        bounds = f"{above} {low:g}" + ("" if high == np.inf else f" and {below} {high:g}")
        raise ValueError(f"`{name}` must be a number {bounds}, not {value!r}.")
    return number
