"""Loads T5's tokenizer as a SentencePiece model, from either of the files that may hold it."""

import base64
import json
from collections.abc import Mapping
from typing import Any

from tfsumm.errors import UserError
from tfsumm.model.pretrained import sentencepiece_models
from tfsumm.model.pretrained.sentencepiece_models import Model, SentencePiece


def sentencepiece_proto(name: str, files: Mapping[str, bytes]) -> Any:
    with sentencepiece_models.naming_damage(name):
        sentencepiece_model = (
            Model.FromString(files["spiece.model"]) if "spiece.model" in files else None
        )
        if "tokenizer.json" not in files:
            return sentencepiece_model
        model = _converted(name, json.loads(files["tokenizer.json"]))
        if sentencepiece_model and any(
            a.piece != b.piece
            for a, b in zip(sentencepiece_model.pieces, model.pieces, strict=False)
        ):
            raise UserError(f"{name}: spiece.model and tokenizer.json are of different models")
        return model


def _converted(name: str, description: dict[str, Any]) -> Any:
    unigram, special = description["model"], sentencepiece_models.special_ids(name, description)
    if unigram.get("type", "Unigram") != "Unigram" or unigram.get("byte_fallback"):
        raise sentencepiece_models.unlike(
            name, f"a model of type {unigram['type']}, or byte fallback"
        )
    model = Model()
    model.trainer_spec.unk_id = unigram["unk_id"]
    for number, (subword, score) in enumerate(unigram["vocab"]):
        kind = SentencePiece.CONTROL if number in special else SentencePiece.NORMAL
        is_unknown = number == unigram["unk_id"]
        model.pieces.add(
            piece=subword, score=score, type=SentencePiece.UNKNOWN if is_unknown else kind
        )
    for step in sentencepiece_models.steps(description.get("normalizer")):
        # SentencePiece itself trims spaces, and makes one of several.
        squeezes = step["type"] == "Replace" and step["pattern"] == {"Regex": " {2,}"}
        if step["type"] == "Precompiled":
            character_map = base64.b64decode(step["precompiled_charsmap"])
            model.normalizer_spec.precompiled_charsmap = character_map
        elif step["type"] != "Strip" and not squeezes:
            raise sentencepiece_models.unlike(name, f"a normalizer of type {step['type']}")
    for step in sentencepiece_models.steps(description.get("pre_tokenizer")):
        if step["type"] not in ("Metaspace", "WhitespaceSplit"):
            raise sentencepiece_models.unlike(name, f"a pre-tokenizer of type {step['type']}")
        if step.get("prepend_scheme") == "never" or step.get("add_prefix_space") is False:
            model.normalizer_spec.add_dummy_prefix = False
    return model


def subword_texts(model: Any) -> list[bytes]:
    """Returns the bytes that each subword token writes."""

    def text(subword: Any) -> bytes:
        if subword.type == SentencePiece.BYTE:
            return bytes.fromhex(subword.piece[3:5])  # it is spelled <0x41>
        is_text = subword.type in (SentencePiece.NORMAL, SentencePiece.USER_DEFINED)
        is_text &= "<extra_id_" not in subword.piece  # mT5 lists its masks among its words
        return subword.piece.replace("▁", " ").encode() if is_text else b""

    return list(map(text, model.pieces))
