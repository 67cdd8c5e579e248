"""Opens a pre-trained checkpoint, and writes one with a style merged in, for any family."""

import abc
import functools
import hashlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from tfsumm.errors import UserError
from tfsumm.model.family import Family
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pretrained import tensors
from tfsumm.model.pretrained.architecture import ArchitectureConfig
from tfsumm.model.pretrained.checkpoint import (
    CONFIG_FILE,
    GENERATION_FILE,
    CheckpointFiles,
    Pretrained,
)
from tfsumm.model.pretrained.tensors import OUTPUT, TABLE, Origin, Tensors
from tfsumm.model.roles import Weights
from tfsumm.options.model import DecodeOptions, ModelOptions
from tfsumm.options.training import RunOptions
from tfsumm.text.layout import LONG_REPEAT_WORDS

HEAD, _OUTPUT_BIAS = "lm_head.weight", "final_logits_bias"
NOT_FOR_ANY = {
    **dict.fromkeys(
        ("vocab_size", "emb_dim", "hidden_dim", "attention_dim", "tie_embeddings", "initializer"),
        "its sizes and weights are the checkpoint's",
    ),
    **dict.fromkeys(("tokenizer", "word_features"), "it reads and writes its own subword tokens"),
    **dict.fromkeys(("vocab_path", "extend_vocab", "embeddings_path"), "its vocabulary is fixed"),
    **dict.fromkeys(("style_vector", "style_lr_scale"), "its styles differ in their adapters"),
    **dict.fromkeys(
        ("extracts", "extract_steps", "extract_sentences", "pretrain_steps", "pretrain_epochs"),
        "it is pre-trained already",
    ),
    "jit_compile": "its layers are large products already, and its batches change shape",
    "lr": "it is pre-trained already; use --transfer_lr",
    "eval_every": "it is pre-trained already; use --transfer_eval_every",
}
_NOT_PORTED = dict.fromkeys(
    ("copy_cues", "coverage", "coverage_steps", "coverage_epochs"),
    "copy cues and coverage add nothing to a pre-trained network",
)
_USUAL_ARTICLE, _USUAL_SUMMARY = 400, 128  # tokens
_MOST_SPARE_ROWS = 256  # an embedding is padded, and may have rows for masks
# A pre-trained network is so sure of what it copies that searching on favours extracts.
_ENDINGS = 6


class Opened(NamedTuple):
    """A checkpoint, with the settings that it has until it is trained."""

    pretrained: Pretrained
    options: ModelOptions
    decode: DecodeOptions
    min_length: int
    max_length: int
    length_penalty: float
    blocks_repeats: bool  # whether it says itself how long a repeat may be


class Vocabulary(NamedTuple):
    """What a tokenizer's files say, to be held against the config."""

    size: int
    unknown_id: int
    end_id: int | None


class TransformerFamily(Family):
    shortest_banned_repeat = LONG_REPEAT_WORDS
    refused_flags: Mapping[str, str] = MappingProxyType(NOT_FOR_ANY | _NOT_PORTED)
    layers = ("embedding", "encoder", "decoder", "attention")
    search_batch = 16  # it sets the peak memory of a whole run
    tokenizer_class: str  # as transformers names it
    tokenizer_file_names: tuple[tuple[str, ...], ...]  # the sets of files of which one is needed

    @abc.abstractmethod
    def read_architecture(self, config: dict[str, Any], unknown_id: int) -> ArchitectureConfig:
        """Reads the architecture from `config`, which holds the checkpoint's generation settings
        too.
        """

    @abc.abstractmethod
    def write_config(
        self, architecture: ArchitectureConfig, feed_widths: list[int], is_tied: bool
    ) -> dict[str, Any]:
        """Inverts `read_architecture`, except for the special ids and the prefix."""

    @abc.abstractmethod
    def layer_origins(
        self, architecture: ArchitectureConfig, config: dict[str, Any]
    ) -> dict[str, Origin]:
        """Maps every weight, except the embedding and the output, to the checkpoint's tensors."""

    @abc.abstractmethod
    def read_vocabulary(self, name: str, tokenizer_files: Mapping[str, bytes]) -> Vocabulary:
        """Refuses a tokenizer whose output ours would not match."""

    def saved_name(self, name: str) -> str:
        """Returns a tensor's name in a checkpoint that has a head."""
        return name

    def open(self, files: CheckpointFiles, config: dict[str, Any]) -> Opened:
        if "quantization_config" in config:
            raise tensors.quantized(files.name, "it has a quantization_config")
        tokenizer_files = self._tokenizer_files(
            files
        )  # every small file comes before the large download
        vocabulary = self.read_vocabulary(files.name, tokenizer_files)
        try:
            generation = files.find(GENERATION_FILE)
            stated = json.loads(generation.read_bytes()) if generation else {}
            config = {k: v for k, v in (*config.items(), *stated.items()) if v is not None}
            architecture = self.read_architecture(config, vocabulary.unknown_id)
            _refuse_other_tokenizer(files.name, architecture, vocabulary)
            origins, settings = (
                self.layer_origins(architecture, config),
                self._settings(architecture, config),
            )
        except UserError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
            message = f"{files.name}: {CONFIG_FILE} is not that of {self.title} ({error!r})"
            raise UserError(message) from None

        stored = Tensors(files)
        table = stored.embedding()
        # The tensors say whether the output is tied, unless the config says that it is not.
        has_head = HEAD in stored.shapes or config.get("tie_word_embeddings") is False
        origins |= _vocabulary_origins(
            architecture, table, HEAD if has_head else table, stored.shapes
        )
        stored.refuse_disagreement(origins, self.is_layer_tensor)
        contents = [stored.digest(), *tokenizer_files.values(), architecture.digest_text().encode()]
        digest = hashlib.sha256(b"".join(contents))
        weights = stored.weights(origins, architecture)
        checkpoint = Pretrained(
            digest.hexdigest(), files.name, architecture, tokenizer_files, weights
        )
        return Opened(checkpoint, *settings)

    @abc.abstractmethod
    def is_layer_tensor(self, name: str) -> bool: ...

    def _tokenizer_files(self, files: CheckpointFiles) -> dict[str, bytes]:
        paths = {name: files.find(name) for names in self.tokenizer_file_names for name in names}
        if not any(all(map(paths.get, names)) for names in self.tokenizer_file_names):
            raise files.lacks(
                ", nor ".join(" and ".join(names) for names in self.tokenizer_file_names)
            )
        return {name: path.read_bytes() for name, path in paths.items() if path}

    def _settings(
        self, architecture: ArchitectureConfig, config: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Returns the search settings.

        A checkpoint that already summarizes keeps those that `generate` would use.
        """
        lead = 1 + (
            architecture.bos_id is not None
        )  # transformers counts the decoder's first inputs
        most = config.get("max_new_tokens", config.get("max_length", _USUAL_SUMMARY + lead) - lead)
        least = config.get("min_new_tokens", config.get("min_length", 0) - lead)
        most = min(most, architecture.positions - lead) if architecture.positions else most
        usual = DecodeOptions(prefer_supported=True, stop_after=_ENDINGS)
        beam = config.get("num_beams", usual.beam_size)
        decode = DecodeOptions(
            beam,
            stop_after=beam if config.get("early_stopping") is True else usual.stop_after,
            block_ngram=config.get("no_repeat_ngram_size", usual.block_ngram),
            prefer_supported=True,
        )
        options = ModelOptions(
            max_enc_steps=architecture.positions - 2 if architecture.positions else _USUAL_ARTICLE,
            max_dec_steps=most,
            copy_cues=False,
            coverage="coverage" not in self.refused_flags,
        )
        least = max(least, decode.min_dec_steps)
        penalty, blocks = float(config.get("length_penalty", 1)), "no_repeat_ngram_size" in config
        return options, decode, least, most, penalty, blocks

    def most_tokens(self, model_config: ModelConfig) -> int:
        positions = model_config.pretrained.architecture.positions if model_config.pretrained else 0
        return positions - 2 if positions else super().most_tokens(model_config)

    def width_step(self, model_config: ModelConfig) -> int:
        return 4  # nothing is compiled, so it only lets summaries' lengths break ties

    def network(
        self, model_config: ModelConfig, tokenizer: Any, compute: Any, deltas: bool, earlier: tuple
    ) -> Any:
        from tfsumm.model.transformer.network import PointerTransformer

        return PointerTransformer(model_config, tokenizer, compute, deltas, earlier)

    def starting_weights(
        self, model_config: ModelConfig, run: RunOptions, parent: Weights | None
    ) -> Weights:
        from tfsumm.model.layer import own_randomness

        with own_randomness(run.seed):
            network = self.network(model_config, self.tokenizer(model_config), None, False, ())
        return network.read_weights() | (parent or {})

    def merged(self, pretrained: Pretrained, learned: Weights) -> tuple[Pretrained, Weights]:
        """Returns the frozen weights with the adapters added, and `learned` with adapters that add
        0.
        """

        def load(name: str) -> np.ndarray:
            values, prefix = pretrained.weights[name](), name.removesuffix("kernel")
            if f"{prefix}down" not in learned:
                return values
            return values + _adapter_product(learned[f"{prefix}down"], learned[f"{prefix}up"])

        parts = [pretrained.digest.encode(), *(learned[n].tobytes() for n in sorted(learned))]
        weights = {name: functools.partial(load, name) for name in pretrained.weights}
        digest, name = hashlib.sha256(b"".join(parts)).hexdigest(), f"{pretrained.name}, adapted"
        rest = {n: np.zeros_like(w) if n.endswith("/up") else w for n, w in learned.items()}
        return Pretrained(
            digest, name, pretrained.architecture, pretrained.tokenizer_files, weights
        ), rest

    def as_checkpoint(
        self, pretrained: Pretrained, learned: Weights
    ) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Returns the config and the tensors of the checkpoint, with one style's adapters merged
        in.
        """
        architecture, load = pretrained.architecture, self.merged(pretrained, learned)[0].weights
        both = ("encoder", "decoder")
        feed_widths = [len(load[f"{stack}/0/feed/out/kernel"]()) for stack in both]
        is_tied = np.array_equal(load[TABLE](), load[OUTPUT]().T)
        config = self.write_config(architecture, feed_widths, is_tied) | {
            "model_type": self.model_type,
            "is_encoder_decoder": True,
            "pad_token_id": architecture.pad_id,
            "eos_token_id": architecture.end_id,
            "decoder_start_token_id": architecture.start_id,
            "task_specific_params": {"summarization": {"prefix": architecture.prefix}},
        }
        present = {_OUTPUT_BIAS} if tensors.OUTPUT_BIAS in load else set()
        origins = self.layer_origins(architecture, config)
        origins |= _vocabulary_origins(architecture, "shared.weight", HEAD, present)
        if is_tied and config["tie_word_embeddings"]:
            del origins[OUTPUT]
        merged: dict[str, np.ndarray] = {}
        for name, origin in origins.items():
            merged |= tensors.as_tensors(name, load[name](), origin, architecture)
        return config, {self.saved_name(name): values for name, values in merged.items()}

    def without_pointer(self, weights: Weights) -> Weights:
        """Returns `weights` with all but the adapters at zero, which is all that a checkpoint can
        hold.
        """
        adapters = ("/down", "/up")
        return {n: w if n.endswith(adapters) else np.zeros_like(w) for n, w in weights.items()}


def only_id(ids: int | list[int]) -> int:
    """Returns the end id, which a generation config may give as a list."""
    (only,) = ids if isinstance(ids, list) else [ids]
    return only


def _vocabulary_origins(
    architecture: ArchitectureConfig, table: str, head: str, present: Any
) -> dict[str, Origin]:
    # Tied weights are held twice: a product with the table as it lies takes twice as long.
    shape = (architecture.vocab_size, architecture.width)
    origins = {TABLE: Origin([table], shape), OUTPUT: Origin([head], shape)}
    if _OUTPUT_BIAS in present:
        origins[tensors.OUTPUT_BIAS] = Origin([_OUTPUT_BIAS], (1, architecture.vocab_size))
    return origins


def _adapter_product(lora_a: np.ndarray, lora_b: np.ndarray) -> np.ndarray:
    """Returns what `LoRADense` adds to its kernel."""
    count = lora_a.shape[1] // len(lora_b)
    pairs = zip(np.split(lora_a, count, axis=1), np.split(lora_b, count, axis=1), strict=True)
    return np.concatenate([one_a @ one_b for one_a, one_b in pairs], axis=1)


def _refuse_other_tokenizer(
    name: str, architecture: ArchitectureConfig, vocabulary: Vocabulary
) -> None:
    other = f"{name}: the tokenizer is not this model's"
    if not 0 <= architecture.vocab_size - vocabulary.size <= _MOST_SPARE_ROWS:
        raise UserError(
            f"{other}: it has {vocabulary.size} tokens, and the model {architecture.vocab_size}"
        )
    if vocabulary.end_id not in (None, architecture.end_id):
        raise UserError(
            f"{other}: it ends a text with {vocabulary.end_id}, and not {architecture.end_id}"
        )
    special = (architecture.unknown_id, architecture.pad_id, architecture.end_id)
    if len(set(special)) < 3 or not all(
        0 <= n < architecture.vocab_size for n in (*special, architecture.start_id)
    ):
        raise UserError(f"{name}: its unknown, padding and end ids are {special}, and must differ")
