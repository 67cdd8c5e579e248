"""Defines what fixes a network and its tokenizer, apart from the learned weights.

It needs no TensorFlow.
"""

from dataclasses import dataclass

from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.options.model import ModelOptions
from tfsumm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class ModelConfig:
    """All that fixes a network's graph. Models with equal configs can share a traced graph."""

    options: ModelOptions
    vocabulary: Vocabulary  # a pre-trained network has tokens of its own, and this is empty
    pretrained: Pretrained | None = None
