"""Describes T5 v1.0, T5 v1.1 and Flan-T5 (Raffel et al. 2020), and mT5 (Xue et al. 2021)."""

import itertools
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pretrained.architecture import ArchitectureConfig
from tfsumm.model.pretrained.tensors import Origin
from tfsumm.model.transformer.family import NOT_FOR_ANY, TransformerFamily, Vocabulary, only_id

_ADAPTED_LAYERS = 4  # of the encoder; two cost small over a point of ROUGE-1
_RECIPES = {512: "t5_small.cfg", 768: "t5_base.cfg"}  # by the greatest width that each is for


class T5Family(TransformerFamily):
    model_type, title, tokenizer_class = "t5", "a T5", "T5Tokenizer"
    tokenizer_file_names = (("tokenizer.json",), ("spiece.model",))
    # Copy cues and coverage are off, and stay for the stored models that have their weights.
    refused_flags: Mapping[str, str] = MappingProxyType(NOT_FOR_ANY)
    _architecture = "T5ForConditionalGeneration"
    _usual_activation, _usual_prefix = "relu", "summarize: "

    def read_architecture(self, config: dict[str, Any], unknown_id: int) -> ArchitectureConfig:
        activation = config.get("feed_forward_proj", self._usual_activation)
        if activation not in ("relu", "gated-gelu"):
            raise ValueError(f"feed_forward_proj is {activation}")
        task = config.get("task_specific_params", {}).get("summarization", {})
        return ArchitectureConfig(
            self.model_type,
            config["vocab_size"],
            config["d_model"],
            config["num_heads"],
            config["d_kv"],
            config["num_layers"],
            config.get("num_decoder_layers", config["num_layers"]),
            activation,
            config.get("layer_norm_epsilon", 1e-6),
            task.get("prefix", config.get("prefix", self._usual_prefix)),
            buckets=config.get("relative_attention_num_buckets", 32),
            max_distance=config.get("relative_attention_max_distance", 128),
            scales_output=self._scales_output(config),
            unknown_id=unknown_id,
            pad_id=config.get("pad_token_id", 0),
            start_id=config.get("decoder_start_token_id", config.get("pad_token_id", 0)),
            end_id=only_id(config.get("eos_token_id", 1)),
        )

    def _scales_output(self, config: dict[str, Any]) -> bool:
        """Returns whether the output is rescaled.

        Before transformers 5, tying and rescaling were one setting.
        """
        return config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))

    def write_config(
        self, architecture: ArchitectureConfig, feed_widths: list[int], is_tied: bool
    ) -> dict[str, Any]:
        return {
            "architectures": [self._architecture],
            "vocab_size": architecture.vocab_size,
            "d_model": architecture.width,
            "d_kv": architecture.head_width,
            "d_ff": feed_widths[0],
            "num_heads": architecture.heads,
            "num_layers": architecture.encoder_layers,
            "num_decoder_layers": architecture.decoder_layers,
            "feed_forward_proj": architecture.activation,
            "layer_norm_epsilon": architecture.epsilon,
            "relative_attention_num_buckets": architecture.buckets,
            "relative_attention_max_distance": architecture.max_distance,
            "tie_word_embeddings": architecture.scales_output,
            "scale_decoder_outputs": architecture.scales_output,
        }

    def layer_origins(
        self, architecture: ArchitectureConfig, config: dict[str, Any]
    ) -> dict[str, Origin]:
        width, inner, feed = (
            architecture.width,
            architecture.heads * architecture.head_width,
            config.get("d_ff", 2048),
        )
        widening = ["wi_0", "wi_1"] if architecture.activation == "gated-gelu" else ["wi"]
        into, out_of = (inner, width), (["o"], (width, inner))
        sublayers = {
            "self": ("SelfAttention", {"in": (["q", "k", "v"], into), "out": out_of}),
            "cross": (
                "EncDecAttention",
                {"in": (["q"], into), "memory": (["k", "v"], into), "out": out_of},
            ),
            "feed": (
                "DenseReluDense",
                {"in": (widening, (feed, width)), "out": (["wo"], (width, feed))},
            ),
        }
        origins = {}
        for stack, count in (
            ("encoder", architecture.encoder_layers),
            ("decoder", architecture.decoder_layers),
        ):
            bias = f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
            origins[f"{stack}/positions"] = Origin(
                [bias], (architecture.buckets, architecture.heads)
            )
            origins[f"{stack}/norm"] = Origin([f"{stack}.final_layer_norm.weight"], (width,))
            kinds = ("self", "feed") if stack == "encoder" else ("self", "cross", "feed")
            for block, (index, kind) in itertools.product(range(count), enumerate(kinds)):
                ours, theirs = f"{stack}/{block}/{kind}", f"{stack}.block.{block}.layer.{index}"
                origins[f"{ours}/norm"] = Origin([f"{theirs}.layer_norm.weight"], (width,))
                module, kernels = sublayers[kind]
                for kernel, (parts, shape) in kernels.items():
                    names = [f"{theirs}.{module}.{part}.weight" for part in parts]
                    origins[f"{ours}/{kernel}/kernel"] = Origin(names, shape)
        return origins

    def is_layer_tensor(self, name: str) -> bool:
        # The first checkpoints have a bias for attention to the article, which nothing reads.
        return ".block." in name and "EncDecAttention.relative_attention_bias" not in name

    def read_vocabulary(self, name: str, tokenizer_files: Mapping[str, bytes]) -> Vocabulary:
        from tfsumm.model.pretrained.unigram import sentencepiece_proto

        model = sentencepiece_proto(name, tokenizer_files)
        ids = {subword.piece: number for number, subword in enumerate(model.pieces)}
        return Vocabulary(len(ids), model.trainer_spec.unk_id, ids.get("</s>"))

    def recipe(self, model_config: ModelConfig) -> str:
        width = model_config.pretrained.architecture.width if model_config.pretrained else 0
        return next((name for most, name in _RECIPES.items() if width <= most), "t5_large.cfg")

    def layers_to_freeze(self, model_config: ModelConfig) -> int:
        assert model_config.pretrained
        count = model_config.pretrained.architecture.encoder_layers
        return count - min(_ADAPTED_LAYERS, -(-count // 2))

    def tokenizer(self, model_config: ModelConfig) -> Any:
        from tfsumm.model.pretrained.unigram_tokenizer import UnigramTokenizer

        assert model_config.pretrained
        return UnigramTokenizer(model_config.pretrained, model_config.options)


class MT5Family(T5Family):
    model_type, title = "mt5", "an mT5"
    refused_flags, is_multilingual = TransformerFamily.refused_flags, True
    # It was trained on no task, so it knows no prefix.
    _architecture = "MT5ForConditionalGeneration"
    _usual_activation, _usual_prefix = "gated-gelu", ""

    def _scales_output(self, config: dict[str, Any]) -> bool:
        return False

    def layers_to_freeze(self, model_config: ModelConfig) -> int:
        return 0  # it may have learned no task, and what freezing would cost was not measured
