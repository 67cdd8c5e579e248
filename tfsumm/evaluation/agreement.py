"""Measures how well a checker's `support` agrees with people's verdicts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_WANTED_SOUND = 0.9
FEWEST_KEPT = 10  # fewer summaries than this cannot show that 9 in 10 are sound


def auc(values: np.ndarray, truth: np.ndarray) -> float:
    """Returns the chance that a true row has a higher value than a false one."""
    wins = stats.mannwhitneyu(values[truth], values[~truth], method="asymptotic").statistic
    return float(wins / truth.sum() / (~truth).sum())


def balanced_accuracy(passed: np.ndarray, truth: np.ndarray) -> float:
    return float(passed[truth].mean() + (~passed[~truth]).mean()) / 2


def share_interval(count: int, total: int) -> list[float]:
    """Returns Wilson's 95% interval."""
    return list(map(float, stats.binomtest(count, total).proportion_ci(method="wilson")))


def agreement(support: Sequence[float], verdicts: Sequence[bool], usual: float) -> dict[str, Any]:
    """Compares scores with verdicts, at the `usual` threshold and at others.

    `auc` and `balanced_accuracy` are None unless there are verdicts of both kinds.
    `suggested_threshold` is the lowest hundredth at which 9 in 10 kept rows are sound, or None.
    """
    values, truth = np.array(support), np.array(verdicts)

    def at(threshold: float) -> dict[str, Any]:
        kept = truth[values >= threshold]
        return {
            "threshold": threshold,
            "kept": len(kept) / len(truth),
            "sound": float(kept.mean()) if len(kept) else None,
            "interval": share_interval(int(kept.sum()), len(kept)) if len(kept) else None,
        }

    has_both = truth.any() and not truth.all()
    testable = (at(n / 100) for n in range(1, 101) if (values >= n / 100).sum() >= FEWEST_KEPT)
    return {
        "auc": auc(values, truth) if has_both else None,
        "balanced_accuracy": balanced_accuracy(values >= usual, truth) if has_both else None,
        "thresholds": list(map(at, _THRESHOLDS)),
        "suggested_threshold": next((t for t in testable if t["sound"] >= _WANTED_SOUND), None),
    }
