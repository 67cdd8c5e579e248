"""Holds a trained model as plain data, and reads and writes its file."""

import dataclasses
import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm.errors import UserError
from tfsumm.model import roles
from tfsumm.model.families import PRETRAINED, family_of
from tfsumm.model.family import Family
from tfsumm.model.model_config import ModelConfig
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.model.roles import Role
from tfsumm.options.declaration import show
from tfsumm.options.model import (
    DecodeOptions,
    ModelOptions,
    refuse_minimum_above_maximum,
)
from tfsumm.storage import arrays, frozen
from tfsumm.storage.formats import FORMAT_VERSION, with_added_options
from tfsumm.storage.style import Style
from tfsumm.text.layout import LONG_REPEAT_WORDS
from tfsumm.text.vocabulary import Vocabulary

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainedModel:
    options: ModelOptions
    decode: DecodeOptions
    styles: dict[str, Style]
    vocabulary: Vocabulary
    weights: dict[str, np.ndarray]  # the learned ones; none, in a checkpoint as it came
    # The --vocab_size asked for. A small corpus falls short of it, and an extension passes it.
    vocab_limit: int = 0
    pretrained: Pretrained | None = None
    latest: str = "target"  # the style that was trained last
    history: tuple[dict[str, Any], ...] = ()  # what `describe` shows of each run, oldest first
    format_version: int = FORMAT_VERSION  # that of the file which it was read from

    @property
    def model_config(self) -> ModelConfig:
        return ModelConfig(self.options, self.vocabulary, self.pretrained)

    @property
    def family(self) -> Family:
        return family_of(self.model_config)

    def metadata(self) -> dict[str, Any]:
        """Returns everything but the weights, as JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "model": self.options.as_dict(),
            "decode": self.decode.as_dict(),
            "styles": {name: style.metadata() for name, style in self.styles.items()},
            "vocab_limit": self.vocab_limit,
            "vocabulary": self.vocabulary.to_json(),
            "added_words": self.vocabulary.added,
            "pretrained": self.pretrained.metadata() if self.pretrained else None,
            "latest": self.latest,
            "history": self.history,
        }

    @classmethod
    def from_metadata(
        cls, metadata: dict[str, Any], weights: dict[str, np.ndarray], pretrained: Pretrained | None
    ) -> "TrainedModel":
        styles = {name: Style.from_metadata(style) for name, style in metadata["styles"].items()}
        options = ModelOptions.pick(with_added_options(metadata["model"]))
        decode = DecodeOptions.pick(with_added_options(metadata["decode"]))
        if metadata["format_version"] < 3:
            styles = {n: _with_mended_search(n, s, metadata, decode) for n, s in styles.items()}
        vocabulary = Vocabulary.from_json(metadata["vocabulary"], metadata.get("added_words", 0))
        past = (
            metadata.get("latest", "target"),
            tuple(metadata.get("history", ())),
            metadata["format_version"],
        )
        limit = metadata["vocab_limit"]
        return cls(options, decode, styles, vocabulary, weights, limit, pretrained, *past)

    def style_named(self, name: str | None) -> str:
        """Checks a style's name. The default is the first that the model was adapted to."""
        if name and name not in self.styles:
            raise UserError(f"--style={name}: this model's styles are {', '.join(self.styles)}")
        return name or next(
            (style_name for style_name in self.styles if style_name != "source"), "source"
        )

    def network_name(self, style: str) -> str:
        """Returns the name that the network has for a style."""
        if style == self.latest:
            return "target"
        return style if style == "source" else roles.earlier(style)

    def ready_to_learn(self, style: str) -> "TrainedModel":
        """Returns the same model, with `style`, new or not, as the one whose weights can learn."""
        leaving = self.latest if self.latest in self.styles else None
        if style == self.latest or not leaving:
            return dataclasses.replace(self, latest=style)
        weights = roles.exchanged(self.weights, leaving, style)
        return dataclasses.replace(self, weights=weights, latest=style)

    def only(self, style: str, merges: bool = True) -> "TrainedModel":
        """Returns the model with no other style.

        If it `merges`, the adapters are added into the frozen weights.
        """
        model = self if style == "source" else self.ready_to_learn(style)
        weights = {n: w for n, w in model.weights.items() if roles.role_of(n) is not Role.EARLIER}
        pretrained = self.pretrained
        if pretrained and weights and merges:
            style_weights = roles.of_style(weights, model.network_name(style))
            pretrained, weights = PRETRAINED[pretrained.architecture.model_type].merged(
                pretrained, style_weights
            )
        styles = {style: self.styles[style]}
        return dataclasses.replace(model, styles=styles, weights=weights, pretrained=pretrained)

    def parameter_count(self) -> int:
        fixed = self.pretrained.weights.values() if self.pretrained else ()
        return sum(w.size for w in self.weights.values()) + sum(load().size for load in fixed)

    def with_overrides(self, given: Mapping[str, Any]) -> "TrainedModel":
        """Applies decoding options. One that contradicts the network is an error."""
        free = {name: given[name] for name in ("max_enc_steps", "max_dec_steps") if name in given}
        self.refuse_contradictions(given, free=tuple(free))
        decode = DecodeOptions.only(given)
        if "beam_size" in decode and self.decode.n_best > decode["beam_size"]:
            decode.setdefault("n_best", 0)
        sources = {"min_length": "min_dec_steps", "max_length": "max_dec_steps"}
        sources["length_penalty"] = "length_penalty"
        lengths = {field: given[flag] for field, flag in sources.items() if flag in given}
        # A flag holds for every article, and in every style.
        lengths |= {"min_share": 0.0} if "min_dec_steps" in given else {}
        lengths |= {"banned_repeat": 0} if "block_ngram" in given else {}
        self._check_strategy(given.get("long_documents", "auto"))
        limited = {name: style.limited(given) for name, style in self.styles.items()}
        styles = {name: _with_lengths(style, lengths) for name, style in limited.items()}
        for name, style in styles.items():
            if "min_dec_steps" in given:
                refuse_minimum_above_maximum(
                    style.generation.min_length, style.generation.max_length
                )
            elif (
                "max_dec_steps" in given
                and style.generation.min_length >= style.generation.max_length
            ):
                # The minimum gives way to the lower maximum.
                styles[name] = style.replace(min_length=style.generation.max_length // 2)
        options = dataclasses.replace(self.options, **free)
        search = dataclasses.replace(self.decode, **decode)
        return dataclasses.replace(self, options=options, decode=search, styles=styles)

    def _check_strategy(self, strategy: str) -> None:
        by_passages = [name for name, style in self.styles.items() if style.reading.by_passages]
        if strategy == "passages" and not by_passages:
            raise UserError(
                "--long_documents=passages: this model has not learned to write by passages; "
                "train with that flag"
            )
        if strategy not in ("auto", "passages") and by_passages:
            log.warning("warning: style %s can only write by passages", by_passages[0])
        if strategy != "select":
            return
        lacking = [name for name, style in self.styles.items() if not style.reading.scorer]
        if len(lacking) == len(self.styles):
            raise UserError(
                "--long_documents=select: this model has not learned which sentences to read; "
                "train with that flag, and this model as --init_from"
            )
        if lacking := [name for name in lacking if name != "source"]:
            log.warning("warning: style %s has not learned to select, and truncates", lacking[0])

    def refuse_contradictions(self, given: Mapping[str, Any], free: tuple[str, ...]) -> None:
        self.family.refuse_flags(given, self.model_config)
        for name, value in ModelOptions.only(given).items():
            actual = getattr(self.options, name)
            agrees = value == actual or (name, value) == ("vocab_size", self.vocab_limit)
            if not agrees and name not in free:
                raise UserError(
                    f"{show(name, value)} contradicts the model, which has {show(name, actual)}"
                )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.metadata(), sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].tobytes())
        return digest.hexdigest()


def _with_lengths(style: Style, lengths: dict[str, Any]) -> Style:
    if style.reading.by_passages and "max_length" in lengths:  # the limit is on the whole summary
        lengths = lengths | {
            "most_gathered": lengths["max_length"],
            "max_length": style.generation.max_length,
        }
    return style.replace(**lengths)


def _with_mended_search(
    name: str, style: Style, metadata: dict[str, Any], decode: DecodeOptions
) -> Style:
    """Formats 1 and 2 tuned a minimum length and a length penalty, and both could pad."""
    if metadata.get("pretrained"):
        return style.replace(
            min_length=decode.min_dec_steps,
            banned_repeat=LONG_REPEAT_WORDS,
            length_penalty=min(style.generation.length_penalty, decode.length_penalty),
        )
    is_imported = name == "source" and not metadata["model"]["word_features"] and decode.block_ngram
    return style if is_imported else style.replace(min_length=decode.min_dec_steps)


def save_best(path: Path, model: TrainedModel, **saved: Any) -> None:
    arrays.save(path, model.weights, {**saved, "card": model.metadata()})


def load_best(path: Path) -> TrainedModel:
    """Loads a best file, which lies in a subfolder of its run folder."""
    weights, saved = arrays.load(path)
    checkpoint = saved["card"].get("pretrained")
    pretrained = frozen.load(path.parent.parent, checkpoint) if checkpoint else None
    return TrainedModel.from_metadata(saved["card"], weights, pretrained)
