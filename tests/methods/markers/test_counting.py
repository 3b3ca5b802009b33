import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scplug._core.matrix import Matrix
from scplug._methods.markers import counting
from scplug._methods.markers.counting import Cutoffs, cell_depths, count_detected, gene_totals
from scplug._methods.markers.medians import upper_medians
from tests.storage import IN_MEMORY

pytestmark = pytest.mark.usefixtures("small_blocks")


@st.composite
def matrices(draw):
    """Values with and without ties, over a narrow or a huge range, and the same as a Matrix."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = draw(st.integers(1, 90)), draw(st.integers(1, 140))
    values = rng.lognormal(0, draw(st.sampled_from([1e-4, 1, 10])), shape)
    values = np.ceil(values) if draw(st.booleans()) else values
    values *= rng.random(shape) < draw(st.sampled_from([0.05, 0.5, 1]))
    values[0] += 1
    values = values.astype(draw(st.sampled_from([np.float32, np.float64])))
    form = draw(st.sampled_from(["dense", "fortran", "csr-array", "csc-array", "csr-unsorted", "csc-unsorted"]))
    return values, Matrix.of(IN_MEMORY[form](values), n_jobs=2)


def upper_median(values):
    positive = np.sort(values[values > 0])
    return positive[len(positive) // 2]


@given(matrices())
def test_medians_match_sorting(case):
    values, matrix = case
    assert upper_medians(matrix).tolist() == [upper_median(values)]
    classes = (np.arange(values.shape[1]) + 1) % 4 - 1
    expected = [upper_median(values[:, classes == code]) for code in range(classes.max() + 1)]
    assert upper_medians(matrix, classes).tolist() == expected


def test_median_of_long_lines_that_crowd_the_window():
    values = np.random.default_rng(0).uniform(1, 1.01, (3, 5000)).astype(np.float32)
    assert upper_medians(Matrix.of(values))[0] == upper_median(values)


@given(matrices())
def test_totals_match_numpy(case):
    values, matrix = case
    sums, n_positive = gene_totals(matrix)
    np.testing.assert_allclose(sums, values.sum(axis=0, dtype=float), atol=1e-13 * values.max())
    np.testing.assert_array_equal(n_positive, (values > 0).sum(axis=0))


@given(matrices(), st.booleans(), st.sampled_from([7, counting.MOST_CELLS]))
def test_counts_match_numpy(case, per_gene, most_cells):
    values, matrix = case
    cutoffs = Cutoffs(upper_median(values), values[0].copy() if per_gene else None)
    detected = values >= (values[0] if per_gene else cutoffs.common)
    np.testing.assert_array_equal(cell_depths(matrix, cutoffs), [(values > 0).sum(axis=1), detected.sum(axis=1)])
    groups, strata = np.arange(len(values)) % 3, np.arange(len(values)) // 20
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "MOST_CELLS", most_cells)
        counts, in_strata = count_detected(matrix, cutoffs, groups, strata)
    for codes, table in (groups, counts.detected), (strata, in_strata):
        np.testing.assert_array_equal(table, [detected[codes == code].sum(axis=0) for code in np.unique(codes)])
    means = [values[groups == code].mean(axis=0, dtype=float) for code in np.unique(groups)]
    np.testing.assert_allclose(counts.means, means, atol=1e-9 * values.max())


def test_a_group_too_large_for_one_tally_does_not_overflow(monkeypatch):
    monkeypatch.undo()
    values, codes = np.full((140_000, 1), np.nextafter(np.float32(8), 0)), np.zeros(140_000, int)
    counts, in_strata = count_detected(Matrix.of(values), Cutoffs(np.float32(1)), codes, codes)
    assert (counts.detected.item(), in_strata.item(), counts.means.item()) == (140_000, 140_000, values[0, 0])
