"""What fixes a network and its codec, apart from the learned weights. It needs no TensorFlow."""

from dataclasses import dataclass

from tfsumm.config import ModelOptions
from tfsumm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Blueprint:
    """Equal blueprints can share a traced graph."""

    options: ModelOptions
    vocabulary: Vocabulary
