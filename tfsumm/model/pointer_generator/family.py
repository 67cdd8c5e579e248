"""The papers' LSTM, as a family."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from tfsumm.errors import UserError
from tfsumm.model.blueprint import Blueprint
from tfsumm.model.family import Family
from tfsumm.model.roles import Weights
from tfsumm.options.training import LAYERS, RunOptions

_WIDTHS = 5  # padded article widths; XLA compiles attention once for each


class PointerGeneratorFamily(Family):
    model_type, title, is_pretrained = "pointer_generator", "the LSTM", False
    refused_flags = MappingProxyType(
        {"rank": "it has no adapters", "prompt": "it reads no instructions"}
    )
    layers, search_batch = LAYERS, 32

    def refuse_flags(self, given: Mapping[str, Any], blueprint: Blueprint | None = None) -> None:
        super().refuse_flags(given, blueprint)
        if given.get("long_documents") == "windows":
            raise UserError(f"--long_documents=windows cannot apply to {self.title}; use select")

    def recipe(self, blueprint: Blueprint) -> str:
        return "few_shot.cfg"

    def width_step(self, blueprint: Blueprint) -> int:
        return -(-blueprint.options.max_enc_steps // _WIDTHS)

    def codec(self, blueprint: Blueprint) -> Any:
        from tfsumm.model.pointer_generator.codec import WordCodec

        return WordCodec(blueprint.vocabulary, blueprint.options)

    def network(
        self, blueprint: Blueprint, codec: Any, arithmetic: Any, offsets: bool, earlier: tuple
    ) -> Any:
        from tfsumm.model.pointer_generator.network import PointerGenerator

        return PointerGenerator(blueprint.options, arithmetic, offsets, earlier)

    def starting_weights(
        self, blueprint: Blueprint, run: RunOptions, parent: Weights | None
    ) -> Weights:
        from tfsumm.model.pointer_generator.starting_weights import for_run

        return for_run(blueprint, run, parent)
