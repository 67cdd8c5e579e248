"""What fixes a network and its codec, apart from the learned weights. It needs no TensorFlow."""

from dataclasses import dataclass

from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.options.model import ModelOptions
from tfsumm.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class ModelConfig:
    """Equal blueprints can share a traced graph."""

    options: ModelOptions
    vocabulary: Vocabulary  # a pre-trained network has pieces of its own, and this is empty
    pretrained: Pretrained | None = None
