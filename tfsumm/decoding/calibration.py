"""Fits the weights that turn the signs of ranking/risk.py into a summary's `risk`."""

from collections.abc import Sequence

import numpy as np

# Each sign's weight when standardized, its mean and its spread, from validation rows of
# headlines and of titles.
SIGNS = {
    "score": (-0.22, -0.55, 0.2),
    "log_probability": (-0.18, -7.0, 3.5),
    "novel": (-0.06, 0.06, 0.08),  # the share of its tokens that the article lacks
    "attended_place": (0.08, 3.0, 0.7),
    "first_place": (0.13, 2.8, 0.6),  # where the article first has its tokens
    "recurrence": (0.0, 0.65, 0.25),
    "covered": (-0.16, 0.18, 0.1),  # the share of the article's tokens that it has
    "log_article": (-0.1, 5.0, 0.5),
}
_PRIOR, _MEANS, _SPREADS = np.array(list(SIGNS.values())).T
_PRIOR_ROWS = 150  # what the usual weights count for, against a style's validation rows
_FEWEST_ROWS = 20
_WORST_SHARE, _SLOPE = 0.2, 1.7  # about the logistic curve of a normal one


def usual_weights() -> tuple[float, ...]:
    return _raw(_PRIOR, _MEANS, _SPREADS)


def fit(signs: Sequence[Sequence[float]], rouge: np.ndarray) -> tuple[float, ...]:
    """Fits a ridge regression on each summary's rank, regularized towards the default weights."""
    if len(rouge) < _FEWEST_ROWS or rouge.min() == rouge.max():
        return ()
    values = np.array(signs)
    means, spreads = values.mean(axis=0), np.maximum(values.std(axis=0), _SPREADS / 4)
    values = (values - means) / spreads
    better = (rouge[:, None] < rouge).mean(axis=1) + (rouge[:, None] == rouge).mean(axis=1) / 2
    badness = (better - better.mean()) / better.std()
    squares = values.T @ values + _PRIOR_ROWS * np.eye(len(SIGNS))
    weights = np.linalg.solve(squares, values.T @ badness + _PRIOR_ROWS * _PRIOR)
    return _raw(weights, means, spreads)


def _raw(standardized: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> tuple[float, ...]:
    weights = _SLOPE * standardized / spreads
    bias = np.log(_WORST_SHARE / (1 - _WORST_SHARE)) - weights @ means
    return tuple(np.round([*weights, bias], 5).tolist())
