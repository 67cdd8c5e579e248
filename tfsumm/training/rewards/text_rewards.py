"""Computes the rewards that read texts: a checker's support, and a researcher's own functions.

They run in Python between a step's sampling and its update, so the traced step holds no Python.
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tfsumm.checking.checker import Checker
from tfsumm.checking.opening import open_checker
from tfsumm.data.rows import Row, with_prompt
from tfsumm.errors import RewardError
from tfsumm.evaluation import metrics
from tfsumm.options.train_config import TrainConfig
from tfsumm.options.training import SUPPORT_REWARD
from tfsumm.storage.trained import TrainedModel

# A sample loses nothing while it stays within these shares of its row's own summary.
_LENGTHS, _LEAST_NOVELTY, _LEAST_OVERLAP = (0.9, 1.3), 0.9, 0.4
_NOVELTY_SLACK = 0.2


class TextRewards:
    def __init__(
        self, config: TrainConfig, functions: Mapping[str, Callable], start: TrainedModel
    ) -> None:
        self._names, self._functions = config.objective.text_rewards, functions
        is_checked = SUPPORT_REWARD in self._names
        self.checker = open_checker(config.checking.checker, start) if is_checked else None

    def __call__(
        self, rows: Sequence[Row], texts: Sequence[str], labelled: bool
    ) -> dict[str, np.ndarray]:
        """Returns each reward of each of `texts`, which are summaries of `rows`."""
        references = [row.summary if labelled else None for row in rows]
        return {
            name: support_reward(self.checker, rows, texts)
            if self.checker and name == SUPPORT_REWARD
            else self._call(name, [row.article for row in rows], list(texts), list(references))
            for name in self._names
        }

    def _call(self, name: str, *lists: list) -> np.ndarray:
        count = len(lists[0])
        try:
            values = np.array(list(self._functions[name](*lists)), np.float32)
        except Exception as error:
            raise RewardError(f"The reward {name} failed: {error!r}") from error
        if values.shape != (count,):
            raise RewardError(f"The reward {name} gave {values.size} numbers for {count} summaries")
        if not np.isfinite(values).all():
            raise RewardError(f"The reward {name} gave {values[~np.isfinite(values)][0]}")
        return values


def support_reward(checker: Checker, rows: Sequence[Row], texts: Sequence[str]) -> np.ndarray:
    """Returns the checker's support, less what copying or saying little would have earned."""
    verdicts = checker.check(zip(map(with_prompt, rows), texts, strict=True))
    # The weakest sentence alone would hide a gain in any other.
    supports = [
        (c.support + np.mean([s.support for s in c.sentences] or [0])) / 2 for c in verdicts
    ]
    return np.array(supports, np.float32) * np.array(list(map(likeness, rows, texts)), np.float32)


def likeness(row: Row, text: str) -> float:
    """Returns 1 if `text` is about as long and as reworded as the row's own summary, and on its
    subject.
    """
    ours, theirs = metrics.stems(text), metrics.stems(row.summary)
    if not (ours and theirs):
        return 0.0
    in_article = set(itertools.pairwise(metrics.stems(row.article)))

    def novelty(words: list[str]) -> float:
        is_novel = [pair not in in_article for pair in itertools.pairwise(words)]
        return float(np.mean(is_novel or [False]))

    length = len(ours) / len(theirs)
    shares = (
        length / _LENGTHS[0],
        _LENGTHS[1] / length,
        (novelty(ours) + _NOVELTY_SLACK) / (_LEAST_NOVELTY * novelty(theirs) + _NOVELTY_SLACK),
        len(set(ours) & set(theirs)) / len(set(theirs)) / _LEAST_OVERLAP,
    )
    return float(np.prod(np.minimum(shares, 1)))
