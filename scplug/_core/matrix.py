"""A cells × genes matrix that methods read block by block, wherever and however it is stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse

from scplug._core.blocks import Block, make_block, precision, select
from scplug._core.jit import kernel
from scplug._core.memory import require_memory
from scplug._core.sources import Source, Tallies, open_source

Result = TypeVar("Result")

LOGGED_BOUND = 64  # no logarithm of expression comes near it
_EXPONENT_BIAS = 1100  # beyond the exponent of any float64
_SAMPLE_STEP = 509  # a prime, so that no regular pattern of genes is sampled
_DROPPED_BITS = 16  # of a sampled float32, which leaves it within 1%


@dataclass(frozen=True)
class Summary:
    """What one pass tells about a matrix's values."""

    n_stored: int
    bound: float  # the smallest power of two above every magnitude
    finite: bool
    negative: bool
    whole: bool
    near_median: float  # of the positive values. It is sampled and varies with storage: use it only as a hint.

    @property
    def counts(self) -> bool:
        """Whether the values are non-negative whole numbers."""
        return self.whole and not self.negative

    @property
    def unlogged(self) -> bool:
        """Whether expression has yet to be logged. Estimated, corrected or normalised counts need not be whole."""
        return not self.negative and (self.whole or self.bound > LOGGED_BOUND)


@dataclass(frozen=True)
class _View:
    """What is done to each block as it is read. Arrays have one value per line of the source."""

    rows: np.ndarray | None = None
    columns: np.ndarray | None = None
    log_scale: np.ndarray | None = None

    def apply(self, work: Callable[..., Result], block: Block, *arguments: Any) -> Result:
        if self.log_scale is not None:
            block = _log_scaled(block, self.log_scale)
        lines, positions = (self.rows, self.columns) if block.by_row else (self.columns, self.rows)
        start = block.start
        if lines is not None:
            start, lines = int(np.count_nonzero(lines[:start])), lines[start : start + len(block.indptr) - 1]
        return work(select(block, lines, positions, start), *arguments)


def _log_scaled(block: Block, scale: np.ndarray) -> Block:
    if block.by_row:
        factors = np.repeat(scale[block.start : block.start + len(block.indptr) - 1], np.diff(block.indptr))
    else:
        factors = scale[block.indices]
    np.log1p(np.multiply(factors, block.data, out=factors, dtype=np.float32), out=factors)
    return make_block(factors, *block[1:])


@dataclass(frozen=True)
class Matrix:
    """Dense, sparse, on-disk or Dask data behind two ways of reading it: `map` and `tally`.

    Both may run their function on other threads or on a cluster's workers. Pass a module-level function or a
    `functools.partial` of one: a closure would carry its kernels along, to be compiled again.
    """

    source: Source
    n_jobs: int = 1
    view: _View = _View()

    @classmethod
    def of(cls, data: Any, n_jobs: int = 1) -> Self:
        """Wrap anything that an AnnData can hold as `X`."""
        return cls(open_source(data), n_jobs)

    @cached_property
    def shape(self) -> tuple[int, int]:
        """Numbers of rows and columns."""
        masks = self.view.rows, self.view.columns
        n_rows, n_columns = (n if m is None else int(m.sum()) for n, m in zip(self.source.shape, masks, strict=True))
        return n_rows, n_columns

    @property
    def dtype(self) -> np.dtype:
        """The type of the blocks' values: float32 or float64."""
        return precision(self.source.data.dtype if self.view.log_scale is None else np.float32)

    def map(self, work: Callable[[Block], Result], description: str) -> Iterator[Result]:
        """Yield ``work(block)`` for consecutive blocks of rows, some of which may be empty.

        Indices are sorted and no zeros are stored. The cuts depend on the shape alone, so even floating-point
        sums come out the same from every storage form.
        """
        work = partial(replace(self.view, columns=None).apply, work)
        return self.source.map(work, self.view.columns, self.n_jobs, description)

    def tally(self, add: Callable[..., None], zeros: Callable[[], Tallies], description: str) -> Tallies:
        """Call ``add(block, *tallies)`` on every block, starting from ``tallies = zeros()``, and return the sums.

        This is the fastest pass. Blocks come as they are stored: rows or columns (see `Block.by_row`), cut
        anywhere, perhaps with unsorted indices and stored zeros. Tallies must be integer arrays, whose sums
        do not depend on any of that.
        """
        return self.source.tally(partial(self.view.apply, add), zeros, self.n_jobs, description)

    def subset(self, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Self:
        """Keep the rows and columns marked in boolean masks. Nothing is read or copied."""
        view = replace(self.view, rows=_narrow(self.view.rows, rows), columns=_narrow(self.view.columns, columns))
        unchanged = view.rows is self.view.rows and view.columns is self.view.columns
        return self if unchanged else replace(self, view=view)

    def logged(self) -> Self:
        """View expression as it is if it has been logged, and otherwise `log_normalised`."""
        return self.log_normalised() if self.summary.unlogged else self

    def log_normalised(self) -> Self:
        """View counts scaled to the median library size and logged, as float32. Later subsets keep these sizes."""
        sizes = self.row_sums()
        scale = np.ones(self.source.shape[0], np.float32)
        if sizes.any():
            kept = slice(None) if self.view.rows is None else self.view.rows
            scale[kept] = np.median(sizes[sizes > 0]) / np.where(sizes > 0, sizes, 1)
        return replace(self, view=replace(self.view, log_scale=scale))

    @cached_property
    def summary(self) -> Summary:
        """The kind of values held, found in one pass on first use."""
        flags, exponents, sampled = self.tally(_add_summary, _empty_summary, "Checking values")
        n_stored, n_infinite, n_negative, n_fractional = flags.tolist()
        bound = 2.0 ** (int(np.flatnonzero(exponents)[-1]) - _EXPONENT_BIAS) if exponents.any() else 0.0
        middle = np.searchsorted(sampled.cumsum(), sampled.sum() / 2)
        near_median = float(np.int32(middle << _DROPPED_BITS).view(np.float32))
        return Summary(n_stored, bound, not n_infinite, bool(n_negative), not n_fractional, near_median)

    def value_range(self) -> tuple[float, float]:
        """Find the smallest and the largest value, zeros included."""
        lows, highs = zip(*self.map(_value_range, "Finding the range"), strict=True)
        return min(lows), max(highs)

    def row_sums(self) -> np.ndarray:
        """Sum each row, in float64."""
        return np.concatenate(list(self.map(_row_sums, "Summing cells")))

    def column_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Find each column's mean and variance (with n − 1), in float64."""
        n_rows = self.shape[0]
        total, squares = sum(self.map(_column_sums, "Measuring genes"), np.zeros((2, self.shape[1])))
        return total / n_rows, np.maximum(squares - total**2 / n_rows, 0) / max(n_rows - 1, 1)

    def to_csr(self) -> sparse.csr_array:
        """Load a canonical copy. Take a `subset` first, to hold only what is needed."""
        parts, n_bytes = [], 0
        for block in self.map(_itself, "Reading"):
            parts.append(block.to_scipy())
            n_bytes += block.data.nbytes + block.indices.nbytes
            require_memory(n_bytes, "Loading the matrix", "Use fewer cells or genes.")
        return sparse.vstack(parts, format="csr")


def _narrow(earlier: np.ndarray | None, mask: np.ndarray | None) -> np.ndarray | None:
    if mask is None or mask.all():
        return earlier
    if earlier is None:
        return mask
    combined = earlier.copy()
    combined[earlier] = mask
    return combined


def _itself(block: Block) -> Block:
    return block


def _value_range(block: Block) -> tuple[float, float]:
    has_zeros = len(block.data) < (len(block.indptr) - 1) * block.width
    low, high = (0, 0) if has_zeros else (np.inf, -np.inf)
    return float(block.data.min(initial=low)), float(block.data.max(initial=high))


def _empty_summary() -> Tallies:
    return np.zeros(4, np.int64), np.zeros(2 * _EXPONENT_BIAS, np.int64), np.zeros(2 ** (31 - _DROPPED_BITS), np.int64)


def _add_summary(block: Block, flags: np.ndarray, exponents: np.ndarray, sampled: np.ndarray) -> None:
    lowest, highest = _extremes(block.data)
    largest = np.maximum(highest, -lowest)
    flags += np.array([len(block.data), not np.isfinite(largest), lowest < 0, _has_fraction(block.data)])
    exponents[_EXPONENT_BIAS + min(np.frexp(largest)[1], 1023)] += largest > 0
    sample = block.data[::_SAMPLE_STEP].copy()
    sample = np.minimum(sample[sample > 0], np.finfo(np.float32).max).astype(np.float32)
    np.add.at(sampled, sample.view(np.int32) >> _DROPPED_BITS, 1)


def _extremes(values: np.ndarray) -> tuple[float, float]:
    """Find the range of the values and zero. Read as unsigned integers, NaN and negative floats are the largest."""
    top = values.view(f"u{values.itemsize}").max(initial=0).view(values.dtype)
    return (values.min(initial=0), values.max(initial=0)) if np.signbit(top) else (0.0, top)


def _has_fraction(values: np.ndarray) -> bool:
    # Normalised data gives itself away in its first few values.
    return any(np.any(part != np.rint(part)) for part in (values[:64], values))


@kernel
def _row_sums(block: Block) -> np.ndarray:
    sums = np.zeros(len(block.indptr) - 1)
    for row in range(len(sums)):
        total = 0.0
        for value in block.data[block.indptr[row] : block.indptr[row + 1]]:
            total += value
        sums[row] = total
    return sums


@kernel
def _column_sums(block: Block) -> np.ndarray:
    sums = np.zeros((2, block.width))
    for entry, column in enumerate(block.indices):
        value = np.float64(block.data[entry])
        sums[0, column] += value
        sums[1, column] += value * value
    return sums
