"""Defines a family of networks, which is all that the rest of tfsumm knows of one.

It needs no TensorFlow.
"""

import abc
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tfsumm.errors import UserError
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.roles import Weights
from tfsumm.options.declaration import show
from tfsumm.options.model import LengthOptions
from tfsumm.options.training import OptimizerOptions, RunOptions

if TYPE_CHECKING:
    from tfsumm.model.base.network import Network
    from tfsumm.model.base.tokenizer import Tokenizer
    from tfsumm.model.compute import ComputeOptions


class Family(abc.ABC):
    model_type: str  # as a checkpoint's config.json and `describe` name it
    title: str  # as it stands in a sentence
    trains_from_nothing = False  # so a run can pre-train it, and a student needs many passes
    has_vocabulary_to_extend = False  # its words come from a corpus, the most frequent first
    has_original_search = False  # which it must equal where --block_ngram=0
    reads_prompts = reads_windows = True
    knows_first_names = True  # so it tells them apart better than it does a transcript's labels
    knows_when_to_end = True  # before it has seen any of a style's summaries
    repeats_in_other_words = True  # which no ban can see, so its candidates are ranked by that
    shortest_banned_repeat = 0  # in words; it may repeat fewer on purpose, in any style
    is_multilingual = False  # its recipe's checker reads only English, so a run then has none
    refused_flags: Mapping[str, str]  # those that it has no use for, each with the reason
    layers: tuple[str, ...]  # the names that --freeze takes
    search_batch: int  # articles that are searched together, unless a flag says otherwise

    def refuse_flags(
        self, given: Mapping[str, Any], model_config: ModelConfig | None = None
    ) -> None:
        """Refuses a flag that the network would ignore."""
        for name, value in given.items():
            if value and name in self.refused_flags:
                reason = self.refused_flags[name]
                raise UserError(f"{show(name, value)} cannot apply to {self.title}: {reason}")
        for name, value in LengthOptions.only(given).items():
            if model_config and value > (most := self.most_tokens(model_config)):
                raise UserError(f"{show(name, value)}: this checkpoint has positions for {most}")
        if (strategy := given.get("long_documents")) in (
            "windows",
            "passages",
        ) and not self.reads_windows:
            raise UserError(f"--long_documents={strategy} cannot apply to {self.title}; use select")
        if unknown := set(OptimizerOptions.pick(given).freeze) - set(self.layers):
            raise UserError(
                f"--freeze={min(unknown)}: {self.title}'s layers are {', '.join(self.layers)}"
            )

    def most_tokens(self, model_config: ModelConfig) -> int:
        """Returns the most tokens that the network can read in one window, or write."""
        return 2**31 - 1

    def layers_to_freeze(self, model_config: ModelConfig) -> int:
        """Returns the `frozen_layers` of a checkpoint that is adapted for the first time."""
        return 0

    @abc.abstractmethod
    def recipe(self, model_config: ModelConfig) -> str:
        """Returns the shipped flagfile that adapts this network to a target."""

    @abc.abstractmethod
    def width_step(self, model_config: ModelConfig) -> int:
        """Returns the multiple to which a training batch's articles are padded."""

    @abc.abstractmethod
    def tokenizer(self, model_config: ModelConfig) -> "Tokenizer": ...

    @abc.abstractmethod
    def network(
        self,
        model_config: ModelConfig,
        tokenizer: "Tokenizer",
        compute: "ComputeOptions | None",
        deltas: bool,
        earlier: tuple[str, ...],
    ) -> "Network":
        """Builds a network. `deltas` and `earlier` are as `Network.build_layers` takes them."""

    @abc.abstractmethod
    def starting_weights(
        self, model_config: ModelConfig, run: RunOptions, parent: Weights | None
    ) -> Weights:
        """Returns the weights that a run starts from: new ones, or the `parent`'s with room for
        more.
        """
