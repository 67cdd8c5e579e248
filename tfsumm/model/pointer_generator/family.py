"""Describes the papers' LSTM as a model family."""

from types import MappingProxyType
from typing import Any

from tfsumm.model.family import Family
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.roles import Weights
from tfsumm.options.training import LAYERS, RunOptions

_WIDTHS = 5  # padded article widths; XLA compiles attention once for each


class PointerGeneratorFamily(Family):
    model_type, title = "pointer_generator", "the LSTM"
    trains_from_nothing = has_vocabulary_to_extend = has_original_search = True
    reads_prompts = reads_windows = False
    knows_first_names = knows_when_to_end = repeats_in_other_words = False
    refused_flags = MappingProxyType(
        {"rank": "it has no adapters", "prompt": "it reads no instructions"}
    )
    layers, search_batch = LAYERS, 32

    def recipe(self, model_config: ModelConfig) -> str:
        return "few_shot.cfg"

    def width_step(self, model_config: ModelConfig) -> int:
        return -(-model_config.options.max_enc_steps // _WIDTHS)

    def tokenizer(self, model_config: ModelConfig) -> Any:
        from tfsumm.model.pointer_generator.tokenizer import WordTokenizer

        return WordTokenizer(model_config.vocabulary, model_config.options)

    def network(
        self, model_config: ModelConfig, tokenizer: Any, compute: Any, deltas: bool, earlier: tuple
    ) -> Any:
        from tfsumm.model.pointer_generator.network import PointerGenerator

        return PointerGenerator(model_config.options, compute, deltas, earlier)

    def starting_weights(
        self, model_config: ModelConfig, run: RunOptions, parent: Weights | None
    ) -> Weights:
        from tfsumm.model.pointer_generator.starting_weights import for_run

        return for_run(model_config, run, parent)
