"""What a checkpoint's config says of its network."""

from dataclasses import dataclass
from typing import Any

from tfsumm.text.vocabulary import START

SKIPPED_POSITIONS = 2  # a table of learned positions has these rows before the first position's
_ROW_MULTIPLE = 100  # search takes the vocabulary in blocks


@dataclass(frozen=True)
class Spec:
    """The defaults are T5's."""

    model_type: str
    pieces: int  # rows of the checkpoint's embedding
    width: int
    heads: int
    head_width: int
    encoder_layers: int
    decoder_layers: int
    activation: str  # relu, gelu or gated-gelu
    epsilon: float
    prefix: str  # the text before every article, which names the task
    # If true, LayerNorm follows each sublayer and the embedding, projections have biases and
    # attention is scaled. If false, RMSNorm precedes each sublayer and ends each stack.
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
    forced_id: int | None = None  # it stands before every summary, after `start_id`

    @classmethod
    def of_format_2(cls, sizes: dict[str, Any]) -> "Spec":
        same = {name: value for name, value in sizes.items() if name not in ("gated", "tied")}
        activation = "gated-gelu" if sizes["gated"] else "relu"
        return cls("t5", activation=activation, scales_output=sizes["tied"], **same)

    @property
    def rows(self) -> int:
        """Those of the converted embedding."""
        return -(-(self.pieces + 1) // _ROW_MULTIPLE) * _ROW_MULTIPLE

    def checkpoint_ids(self) -> list[int]:
        """The checkpoint's id for each of ours, which start with UNK, PAD, START and STOP.

        START is only ever read. It repeats the row of another id, so there is one id more here.
        """
        special = (self.unknown_id, self.pad_id, self.end_id)
        others = (each for each in range(self.pieces) if each not in special)
        return [self.unknown_id, self.pad_id, self.start_id, self.end_id, *others]

    def our_ids(self) -> list[int]:
        """Our id for each of the checkpoint's."""
        ours = {theirs: own for own, theirs in enumerate(self.checkpoint_ids()) if own != START}
        return [ours[theirs] for theirs in range(self.pieces)]
