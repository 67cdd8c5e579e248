"""Samples a few summaries of a validation row with their rewards, to show what the self-critic term
sees.
"""

from dataclasses import dataclass

import tensorflow as tf

from tfsumm.data.rows import Row
from tfsumm.decoding.search.rollouts import as_texts, read_rows, roll_out
from tfsumm.decoding.summarizer import Summarizer
from tfsumm.options.training import ROUGE_REWARDS, ObjectiveOptions
from tfsumm.training.rewards.rouge import rouge_rewards
from tfsumm.training.rewards.text_rewards import TextRewards

_SAMPLES = 3
_MOST_STEPS = 128  # they are not traced, so each is slow


@dataclass(frozen=True)
class RewardedSamples:
    options: ObjectiveOptions
    text_rewards: TextRewards

    def __call__(
        self, summarizer: Summarizer, row: Row, style: str
    ) -> list[tuple[str, dict[str, float]]]:
        """Returns the greedy summary and then the samples, each with its rewards by name."""
        trained, tokenizer = summarizer.trained, summarizer.graph.tokenizer
        settings = trained.styles[style]
        articles, reference = read_rows(tokenizer, [row], settings)
        bound = summarizer.graph.network.bind_style(trained.network_name(style))
        steps = min(2 * int(reference.lengths[0]), settings.generation.max_length, _MOST_STEPS)
        uniform = tf.random.stateless_uniform([1, _SAMPLES, steps, 3], [0, 0])
        ids = roll_out(bound, bound.encode(articles), uniform).ids
        (texts,) = as_texts(tokenizer, [row], settings, ids)
        kinds = [name for name in self.options.reward if name in ROUGE_REWARDS]
        words = (tokenizer.words(ids, articles), tokenizer.reference_words(reference, articles))
        rewards = dict(
            zip(kinds, (reward[0] for reward in rouge_rewards(*words, kinds)), strict=True)
        )
        rewards |= self.text_rewards([row] * len(texts), texts, labelled=True)
        by_text = ({k: float(v[n]) for k, v in rewards.items()} for n in range(len(texts)))
        return list(zip(texts, by_text, strict=True))
