"""Wraps one style of a model as a `keras.Model` that returns its summaries' log-probabilities."""

import base64
import dataclasses
import functools
import uuid
from collections.abc import Mapping
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

from tfsumm.model import networks
from tfsumm.model.base.network import Network
from tfsumm.model.compute import ComputeOptions
from tfsumm.model.layer import NamedLayer
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.model.roles import Role
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.encoding import Articles

Batch = Mapping[str, tf.Tensor]  # see `batches.encoded`


def articles_of(batch: Batch) -> Articles:
    return Articles(*(batch[f"article_{part}"] for part in Articles._fields))


@keras.saving.register_keras_serializable("tfsumm")
class SummarizerNetwork(keras.Model):
    """One style as a `keras.Model`.

    It shares its variables with `inner`, so what it learns changes the summaries.
    """

    def __init__(self, trained: TrainedModel, inner: Network) -> None:
        super().__init__(name="summarizer", autocast=False)
        self._trained, self.inner = trained, inner
        self.style = trained.network_name(trained.style_named(None))
        for layer in (layer for layer in inner.layers if isinstance(layer, NamedLayer)):
            layer.compute = dataclasses.replace(layer.compute, fuses=False)
        learned = inner.learned_names(self.style)
        for name, weight in inner.weights_by_name().items():
            weight.trainable = name in learned
        self.built = True

    def call(self, batch: Batch) -> tf.Tensor:
        """Returns each summary token's log-probability, and 0 past a summary's end, as [batch,
        steps].
        """
        ids, bound = batch["summary_ids"], self.inner.bind_style(self.style)
        mask = tf.sequence_mask(batch["summary_lengths"], tf.shape(ids)[1], tf.float32)
        scores = bound.score(bound.encode(articles_of(batch)), ids[:, None], mask[:, None])
        return scores.log_probs[:, 0] * mask

    def get_config(self) -> dict[str, Any]:
        pretrained = self._trained.pretrained
        learned = {n: list(v.shape) for n, v in self.inner.named_variables().items()}
        frozen = {n: list(v.shape) for n, v in self.inner.named_variables(frozen=True).items()}
        files = pretrained.tokenizer_files if pretrained else {}
        return {
            "card": self._trained.metadata(),
            "learned": learned,
            "frozen": frozen,
            "tokenizer": {name: base64.b64encode(data).decode() for name, data in files.items()},
            "use_coverage": self.inner.use_coverage,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Builds the model with weights of zero, which Keras then loads into."""
        metadata, pretrained = config["card"], None
        if metadata["pretrained"]:
            files = {name: base64.b64decode(text) for name, text in config["tokenizer"].items()}
            frozen = {
                name.removeprefix(Role.FROZEN.value): functools.partial(np.zeros, shape, np.float32)
                for name, shape in config["frozen"].items()
            }
            pretrained = Pretrained.from_metadata(metadata["pretrained"], files, frozen)
            # Networks with one digest share their frozen weights, and these are not read yet.
            pretrained = dataclasses.replace(pretrained, digest=uuid.uuid4().hex)
        weights = {name: np.zeros(shape, np.float32) for name, shape in config["learned"].items()}
        trained = TrainedModel.from_metadata(metadata, weights, pretrained)
        plain = ComputeOptions(forward_only=True)
        inner = networks.network_for(trained.model_config, weights, plain, config["use_coverage"])
        return cls(trained, inner)
