import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import scplug as scp


def table(matrix):
    sources, targets = (pd.Categorical.from_codes(codes, list("abcdefghij")) for codes in np.nonzero(matrix))
    return pd.DataFrame({"source": sources, "target": targets, "importance": matrix[matrix != 0]})


@pytest.mark.parametrize("partial", [False, True])
def test_areas_match_scikit_learn_on_the_full_matrix(partial):
    rng = np.random.default_rng(0)
    known, scores = rng.random((10, 10)) < 0.3, rng.integers(4, size=(10, 10))
    known[5:], known[:, 8:] = False, False
    judged = ~np.eye(10, dtype=bool) & (np.outer(known.any(1), known.any(0) | known.any(1)) | (not partial))
    recovery = scp.metrics.network_recovery(table(scores), table(known), partial=partial)
    assert recovery.auroc == pytest.approx(roc_auc_score(known[judged], scores[judged]))
    assert recovery.aupr == pytest.approx(average_precision_score(known[judged], scores[judged]))
    assert recovery.chance == pytest.approx(known[judged].mean())


def test_early_precision_shares_out_ties():
    scores, known = np.zeros((2, 10, 10))
    scores[0, 1:6], known[0, 1:3] = [2, 1, 1, 1, 1], 1
    assert scp.metrics.network_recovery(table(scores), table(known)).early_precision == pytest.approx((1 + 1 / 4) / 2)


def test_a_reference_of_other_genes_is_refused():
    with pytest.raises(ValueError, match="names genes"):
        scp.metrics.network_recovery(table(np.ones((10, 10))), pd.DataFrame({"source": ["A"], "target": ["B"]}))
