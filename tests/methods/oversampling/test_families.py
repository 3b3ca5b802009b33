import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from scplug._methods.oversampling.families import plan_families


@given(st.integers(0, 1000), st.lists(st.integers(0, 90), min_size=1, max_size=4), st.integers(1, 5))
def test_children_are_spread_evenly_over_cells_and_batches(seed, n_new, n_batches):
    rng = np.random.default_rng(seed)
    classes = np.r_[np.arange(len(n_new)), rng.integers(-1, len(n_new), 40)]
    batches = rng.integers(-1, n_batches, len(classes))
    families = plan_families(classes, batches, np.array(n_new), seed)
    pool = np.flatnonzero(families.pool)
    children = np.bincount(pool[families.parents], minlength=len(classes))

    assert not children[classes < 0].any()
    for code, total in enumerate(n_new):
        own = classes == code
        assert children[own].sum() == total
        assert np.ptp(children[own]) <= 1
        for batch in np.unique(batches[own]):
            assert abs(children[own & (batches == batch)].sum() - total * np.mean(batches[own] == batch)) < 1 + 1e-9
    for members, code in zip(families.members, families.classes, strict=True):
        relatives = np.flatnonzero((classes == code) & (batches == batches[pool[members[0]]]))
        np.testing.assert_array_equal(np.sort(pool[members]), relatives)
