"""Decides which examples each step's batch holds, from the seed and the step alone."""

import math
from collections.abc import Sequence

import numpy as np

from tfsumm.data.pipeline.prepared import PreparedExamples

_POOL_BATCHES = 64  # batches whose examples are sorted by length together


class BatchOrder:
    """Endless length-bucketed batches over one corpus, or several merged.

    Articles are padded to a multiple of `width_step`.
    """

    def __init__(
        self,
        corpora: Sequence[PreparedExamples],
        batch_size: int,
        seed: Sequence[int],
        width_step: int,
    ) -> None:
        self.corpora, self.batch_size, self.width_step = corpora, batch_size, width_step
        self._seed, self._starts = seed, np.cumsum([0, *map(len, corpora)])
        self.article_lengths = np.concatenate([corpus.index["article"] for corpus in corpora])
        self.summary_lengths = np.concatenate([corpus.index["summary"] for corpus in corpora])
        self.steps_per_epoch = math.ceil(self._starts[-1] / batch_size)

    def examples_in(self, steps: range) -> np.ndarray:
        """Returns the examples' numbers, [steps, batch size].

        The numbering continues from one corpus to the next.
        """
        first, skipped = divmod(steps[0], self.steps_per_epoch)
        epochs = range(first, steps[-1] // self.steps_per_epoch + 1)
        return np.concatenate(list(map(self._shuffle, epochs)))[skipped : skipped + len(steps)]

    def article_widths(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the length of each example's article, once it is padded."""
        return -(-self.article_lengths[numbers] // self.width_step) * self.width_step

    def locate(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each example's corpus, and its number there."""
        corpus = np.searchsorted(self._starts, numbers, side="right") - 1
        return corpus, numbers - self._starts[corpus]

    def _shuffle(self, epoch: int) -> np.ndarray:
        """Returns an epoch's order, [steps per epoch, batch size].

        The last batch is filled from the epoch's start.
        """
        random = np.random.default_rng([*self._seed, epoch])
        order = random.permutation(np.arange(self._starts[-1], dtype=np.int32))
        order = np.resize(order, self.steps_per_epoch * self.batch_size)
        # Several pools even in a small corpus, or its batches would be the same in every epoch.
        pool_size = self.batch_size * min(_POOL_BATCHES, math.ceil(self.steps_per_epoch / 4))
        for start in range(0, len(order), pool_size):
            pool = order[start : start + pool_size]
            pool[:] = pool[np.lexsort((self.summary_lengths[pool], self.article_widths(pool)))]
        return random.permutation(order.reshape(-1, self.batch_size))
