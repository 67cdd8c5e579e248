"""Describes BART (Lewis et al. 2020), and the models that were distilled or tuned from it."""

import itertools
from collections.abc import Mapping
from typing import Any

from tfsumm.errors import UserError
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pretrained.architecture import SKIPPED_POSITIONS, ArchitectureConfig
from tfsumm.model.pretrained.tensors import Origin
from tfsumm.model.transformer.family import TransformerFamily, Vocabulary, only_id


class BartFamily(TransformerFamily):
    model_type, title, tokenizer_class = "bart", "a BART", "BartTokenizer"
    tokenizer_file_names = (("tokenizer.json",), ("vocab.json", "merges.txt"))

    def read_architecture(self, config: dict[str, Any], unknown_id: int) -> ArchitectureConfig:
        heads = config["encoder_attention_heads"]
        activation = config.get("activation_function", "gelu")
        if activation not in ("gelu", "relu") or config["decoder_attention_heads"] != heads:
            raise ValueError(f"it has {activation}, or stacks with different numbers of heads")
        task = config.get("task_specific_params", {}).get("summarization", {})
        opening = config.get("bos_token_id", 0)
        usual_bos_id = opening if config.get("force_bos_token_to_be_generated") else None
        return ArchitectureConfig(
            self.model_type,
            config["vocab_size"],
            config["d_model"],
            heads,
            config["d_model"] // heads,
            config["encoder_layers"],
            config["decoder_layers"],
            activation,
            1e-5,
            task.get("prefix", config.get("prefix", "")).lstrip(),
            post_norm=True,
            scales_attention=True,
            positions=config.get("max_position_embeddings", 1024),
            scales_embedding=config.get("scale_embedding", False),
            unknown_id=unknown_id,
            pad_id=config.get("pad_token_id", 1),
            start_id=config.get("decoder_start_token_id", 2),
            end_id=only_id(config.get("eos_token_id", 2)),
            opening_id=opening,
            bos_id=config.get("forced_bos_token_id", usual_bos_id),
        )

    def write_config(
        self, architecture: ArchitectureConfig, feed_widths: list[int], is_tied: bool
    ) -> dict[str, Any]:
        return {
            "architectures": ["BartForConditionalGeneration"],
            "vocab_size": architecture.vocab_size,
            "d_model": architecture.width,
            "encoder_layers": architecture.encoder_layers,
            "decoder_layers": architecture.decoder_layers,
            "encoder_attention_heads": architecture.heads,
            "decoder_attention_heads": architecture.heads,
            "encoder_ffn_dim": feed_widths[0],
            "decoder_ffn_dim": feed_widths[1],
            "activation_function": architecture.activation,
            "max_position_embeddings": architecture.positions,
            "scale_embedding": architecture.scales_embedding,
            "tie_word_embeddings": is_tied,
            "bos_token_id": architecture.opening_id,
            "normalize_before": False,  # CTranslate2's converter asks
        }

    def layer_origins(
        self, architecture: ArchitectureConfig, config: dict[str, Any]
    ) -> dict[str, Origin]:
        width, origins = architecture.width, {}

        def add(ours: str, kinds: tuple[str, str], theirs: list[str], *shape: int) -> None:
            for kind, part, part_shape in zip(
                kinds, ("weight", "bias"), (shape, shape[:1]), strict=True
            ):
                origins[f"{ours}/{kind}"] = Origin(
                    [f"{name}.{part}" for name in theirs], part_shape
                )

        def norm(ours: str, theirs: str) -> None:
            add(ours, ("norm", "shift"), [theirs], width)

        def dense(ours: str, theirs: list[str], inputs: int = width, outputs: int = width) -> None:
            add(ours, ("kernel", "bias"), theirs, outputs, inputs)

        for stack, count in (
            ("encoder", architecture.encoder_layers),
            ("decoder", architecture.decoder_layers),
        ):
            shape, feed = (
                (architecture.positions + SKIPPED_POSITIONS, width),
                config[f"{stack}_ffn_dim"],
            )
            origins[f"{stack}/positions"] = Origin([f"{stack}.embed_positions.weight"], shape)
            norm(stack, f"{stack}.layernorm_embedding")
            attentions = {"self": "self_attn", "cross": "encoder_attn"}
            for block in range(count):
                ours, theirs = f"{stack}/{block}", f"{stack}.layers.{block}"
                for kind, module in itertools.islice(attentions.items(), 1 + (stack == "decoder")):
                    q, k, v, out = (f"{theirs}.{module}.{n}_proj" for n in ("q", "k", "v", "out"))
                    dense(f"{ours}/{kind}/in", [q] if kind == "cross" else [q, k, v])
                    if kind == "cross":
                        dense(f"{ours}/cross/memory", [k, v])
                    dense(f"{ours}/{kind}/out", [out])
                    norm(f"{ours}/{kind}", f"{theirs}.{module}_layer_norm")
                dense(f"{ours}/feed/in", [f"{theirs}.fc1"], outputs=feed)
                dense(f"{ours}/feed/out", [f"{theirs}.fc2"], inputs=feed)
                norm(f"{ours}/feed", f"{theirs}.final_layer_norm")
        return origins

    def is_layer_tensor(self, name: str) -> bool:
        is_in_a_stack = name.startswith(("encoder.", "decoder."))
        return is_in_a_stack and not name.endswith(("embed_tokens.weight", ".version"))

    def saved_name(self, name: str) -> str:
        return f"model.{name}" if name.startswith(("encoder.", "decoder.", "shared.")) else name

    def read_vocabulary(self, name: str, tokenizer_files: Mapping[str, bytes]) -> Vocabulary:
        from tfsumm.model.pretrained.byte_pairs import byte_characters, read

        ids = {token: number for number, token in enumerate(read(name, tokenizer_files).tokens)}
        if not ids.keys() >= {"<unk>", *map(chr, byte_characters())}:
            raise UserError(f"{name}: its vocabulary lacks <unk>, or one of the 256 bytes")
        return Vocabulary(len(ids), ids["<unk>"], ids.get("</s>"))

    def recipe(self, model_config: ModelConfig) -> str:
        return "bart_large.cfg"

    def tokenizer(self, model_config: ModelConfig) -> Any:
        from tfsumm.model.pretrained.byte_pair_tokenizer import BytePairTokenizer

        assert model_config.pretrained
        return BytePairTokenizer(model_config.pretrained, model_config.options)
