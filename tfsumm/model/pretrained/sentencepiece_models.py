"""Builds the SentencePiece models that the graph runs, from Hugging Face's tokenizer.json."""

import contextlib
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from tfsumm.errors import UserError

Model: Any = sentencepiece_model_pb2.ModelProto
SentencePiece = Model.SentencePiece


@contextlib.contextmanager
def naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (DecodeError, ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise UserError(f"{name}: its tokenizer's files are damaged ({error!r})") from None


def special_ids(name: str, description: dict[str, Any]) -> set[int]:
    """Returns the ids of a tokenizer.json's special tokens, which no text is ever split into."""
    added = description.get("added_tokens", [])
    if words := [token["content"] for token in added if not token["special"]]:
        raise UserError(
            f"{name}: its tokenizer has added words, such as {words[0]!r}, and tfsumm cannot "
            "split text at those"
        )
    return {token["id"] for token in added}


def steps(stage: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Returns the parts of a tokenizer.json's normalizer or pre-tokenizer."""
    if not stage:
        return []
    return stage.get("normalizers") or stage.get("pretokenizers") or [stage]


def unlike(name: str, what: str) -> UserError:
    return UserError(f"{name}: its tokenizer has {what}, unlike those of its family")
