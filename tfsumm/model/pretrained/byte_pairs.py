"""Expresses BART's byte-level BPE as a SentencePiece model, so that the graph needs
no custom op.
"""

import functools
import itertools
import json
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfsumm.model.pretrained import sentencepiece_models
from tfsumm.model.pretrained.sentencepiece_models import Model, SentencePiece


class BytePairs(NamedTuple):
    tokens: list[str]  # by id
    merges: list[tuple[str, ...]]  # the most frequent first


@functools.cache
def byte_characters() -> list[int]:
    """Returns the printable character that stands for each byte in the vocabulary (Radford et al.
    2019).
    """
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = itertools.count(256)
    return [byte if byte in printable else next(spare) for byte in range(256)]


def read(name: str, files: Mapping[str, bytes]) -> BytePairs:
    with sentencepiece_models.naming_damage(name):
        if "tokenizer.json" in files:
            description = json.loads(files["tokenizer.json"])
            sentencepiece_models.special_ids(name, description)
            _refuse_unusual(name, description)
            ids, merges = description["model"]["vocab"], description["model"]["merges"]
        else:
            ids, lines = json.loads(files["vocab.json"]), files["merges.txt"].decode().split("\n")
            merges = [line for line in lines if line and not line.startswith("#version")]
        tokens = sorted(ids, key=ids.__getitem__)
        if [ids[token] for token in tokens] != list(range(len(tokens))):
            raise ValueError("its ids have gaps")
        # The mask is no text, and some models have no row for it.
        tokens = tokens[:-1] if tokens[-1] == "<mask>" else tokens
        pairs = [tuple(merge.split() if isinstance(merge, str) else merge) for merge in merges]
        return BytePairs(tokens, pairs)


def _refuse_unusual(name: str, description: dict[str, Any]) -> None:
    steps = sentencepiece_models.steps(description.get("pre_tokenizer"))
    if [step["type"] for step in steps] != ["ByteLevel"] or description.get("normalizer"):
        raise sentencepiece_models.unlike(name, "a normalizer, or no byte-level pre-tokenizer")
    if steps[0].get("add_prefix_space") or not steps[0].get("use_regex", True):
        raise sentencepiece_models.unlike(name, "add_prefix_space on, or use_regex off")


def sentencepiece_proto(pairs: BytePairs, unknown_id: int) -> Any:
    """Builds the model.

    SentencePiece merges any two tokens that spell a third, where BPE merges only a listed pair.

    The two agree if every token is one that BPE makes of that token's own characters, so any other
    is kept out of use.
    """
    ranks = {pair: rank for rank, pair in reversed(list(enumerate(pairs.merges)))}
    model = Model()
    model.trainer_spec.model_type, model.trainer_spec.unk_id = model.trainer_spec.BPE, unknown_id
    spaces = model.normalizer_spec
    spaces.add_dummy_prefix = spaces.remove_extra_whitespaces = spaces.escape_whitespaces = False
    # A table of rules that has none in it. With no table, SentencePiece prints a notice.
    spaces.precompiled_charsmap = struct.pack("<I", 1024) + bytes(1025)
    for number, token in enumerate(pairs.tokens):
        rank = _last_merge(token, ranks)
        kind = SentencePiece.CONTROL if rank is None else SentencePiece.NORMAL
        kind = SentencePiece.UNKNOWN if number == unknown_id else kind
        model.pieces.add(piece=token, score=-(rank or 0), type=kind)
    return model


def _last_merge(token: str, ranks: Mapping[tuple[str, ...], int]) -> int | None:
    """Returns the rank of the merge that completes `token`, or None if BPE leaves it in parts."""
    parts, rank = list(token), 0
    while len(parts) > 1:
        ranked_pairs = [
            (ranks[p], n) for n, p in enumerate(itertools.pairwise(parts)) if p in ranks
        ]
        if not ranked_pairs:
            return None
        rank, index = min(ranked_pairs)
        parts[index : index + 2] = ["".join(parts[index : index + 2])]
    return rank


def subword_texts(model: Any) -> list[bytes]:
    """Returns the bytes that each subword token writes, which may be part of a character."""
    as_bytes = {character: byte for byte, character in enumerate(byte_characters())}
    return [
        subword.piece.translate(as_bytes).encode("latin-1")
        if subword.type == SentencePiece.NORMAL
        else b""
        for subword in model.pieces
    ]
