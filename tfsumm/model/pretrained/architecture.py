"""Holds what a checkpoint's config says of its architecture."""

from dataclasses import dataclass
from typing import Any

from tfsumm.text.vocabulary import START

SKIPPED_POSITIONS = 2  # a table of learned positions has these rows before the first position's
_STORED_NAMES = {"vocab_size": "pieces", "bos_id": "forced_id"}
_ROW_MULTIPLE = 100  # search takes the vocabulary in blocks


@dataclass(frozen=True)
class ArchitectureConfig:
    """A transformer's sizes and variants. The defaults are T5's."""

    model_type: str
    vocab_size: int  # rows of the checkpoint's embedding
    width: int
    heads: int
    head_width: int
    encoder_layers: int
    decoder_layers: int
    activation: str  # relu, gelu or gated-gelu
    epsilon: float
    prefix: str  # the text before every article, which names the task
    # If true, normalization follows each sublayer and the embedding. If false, it precedes each
    # sublayer and ends each stack.
    post_norm: bool = False
    positions: int = 0  # how many are learned; with none, attention has a bias for each distance
    buckets: int = 32
    max_distance: int = 128
    scales_embedding: bool = False  # by the root of the width
    scales_output: bool = False  # by one over the root of the width
    # The checkpoint's own ids.
    unknown_id: int = 2
    pad_id: int = 0
    start_id: int = 0  # the decoder's first input
    end_id: int = 1
    opening_id: int | None = None  # it stands before every article
    bos_id: int | None = None  # it stands before every summary, after `start_id`
    scales_attention: bool = False  # by one over the root of a head's width

    def metadata(self) -> dict[str, Any]:
        """Returns the fields under the names that runs and exports store."""
        return {_STORED_NAMES.get(name, name): value for name, value in vars(self).items()}

    @classmethod
    def from_metadata(cls, stored: dict[str, Any]) -> "ArchitectureConfig":
        field_of = {stored_name: name for name, stored_name in _STORED_NAMES.items()}
        # Until format 5, attention was scaled exactly where normalization came last.
        stored = {"scales_attention": stored.get("post_norm", False)} | stored
        return cls(**{field_of.get(name, name): value for name, value in stored.items()})

    def digest_text(self) -> str:
        """Returns what a checkpoint's digest covers. It must stay as released runs have it."""
        fields = (f"{k}={v!r}" for k, v in self.metadata().items() if k != "scales_attention")
        return f"Spec({', '.join(fields)})"

    @classmethod
    def of_format_2(cls, sizes: dict[str, Any]) -> "ArchitectureConfig":
        same = {name: value for name, value in sizes.items() if name not in ("gated", "tied")}
        activation = "gated-gelu" if sizes["gated"] else "relu"
        converted = {"model_type": "t5", "activation": activation, "scales_output": sizes["tied"]}
        return cls.from_metadata(same | converted)

    @property
    def rows(self) -> int:
        """Returns the number of rows in the converted embedding."""
        return -(-(self.vocab_size + 1) // _ROW_MULTIPLE) * _ROW_MULTIPLE

    def checkpoint_ids(self) -> list[int]:
        """Returns the checkpoint's id for each of ours, which start with UNK, PAD, START and STOP.

        START is only ever read. It repeats the row of another id, so there is one id more here.
        """
        special = (self.unknown_id, self.pad_id, self.end_id)
        others = (token_id for token_id in range(self.vocab_size) if token_id not in special)
        return [self.unknown_id, self.pad_id, self.start_id, self.end_id, *others]

    def our_ids(self) -> list[int]:
        """Returns our id for each of the checkpoint's ids."""
        ours = {theirs: ours for ours, theirs in enumerate(self.checkpoint_ids()) if ours != START}
        return [ours[theirs] for theirs in range(self.vocab_size)]
