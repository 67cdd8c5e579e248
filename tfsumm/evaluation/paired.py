"""Tests whether two systems differ by more than chance on the same rows (Koehn 2004; Yeh 2000)."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import stats

from tfsumm.evaluation.metrics import ROUGES

_RESAMPLES, _MOST_NUMBERS_HELD = 9999, 2_000_000


def difference(ours: np.ndarray, theirs: np.ndarray, resamples: int = _RESAMPLES) -> dict[str, Any]:
    """Returns the mean of `ours` less `theirs` [rows], its 95% interval, and its two-sided p-value.

    The interval resamples rows, and the test swaps the two systems' scores within rows.
    """
    gaps = ours - theirs
    if len(gaps) < 2 or not gaps.any():
        return {"mean": float(gaps.mean()), "interval": [float(gaps.mean())] * 2, "p_value": 1.0}
    how: dict[str, Any] = {"n_resamples": resamples, "rng": np.random.default_rng(0)}
    how["batch"] = max(_MOST_NUMBERS_HELD // len(gaps), 1)
    interval = stats.bootstrap((gaps,), np.mean, method="percentile", **how).confidence_interval
    test = stats.permutation_test((gaps,), np.mean, permutation_type="samples", **how)
    bounds = list(map(float, interval))
    return {"mean": float(gaps.mean()), "interval": bounds, "p_value": float(test.pvalue)}


def differences(ours: Mapping[str, np.ndarray], theirs: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Returns `difference` for each kind of ROUGE, from two results of `metrics.rouge_by_row`."""
    return {kind: difference(ours[kind], theirs[kind]) for kind in ROUGES}
