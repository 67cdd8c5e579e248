"""A trained model as plain data, and the file that holds one."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm.config import FORMAT_1_VALUES, DecodeOptions, ModelOptions, refuse_inapplicable
from tfsumm.errors import UserError
from tfsumm.model.blueprint import Blueprint
from tfsumm.model.pretrained import Pretrained
from tfsumm.options import show
from tfsumm.storage import arrays, frozen
from tfsumm.text.vocabulary import Vocabulary

FORMAT_VERSION = 2


@dataclass(frozen=True)
class Style:
    """How summaries in one corpus's style are searched for and written."""

    casing: str
    min_length: int
    max_length: int
    length_penalty: float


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

    @property
    def blueprint(self) -> Blueprint:
        return Blueprint(self.options, self.vocabulary, self.pretrained)

    def card(self) -> dict[str, Any]:
        """Everything but the weights, as JSON."""
        return {
            "format_version": FORMAT_VERSION,
            "model": self.options.as_dict(),
            "decode": self.decode.as_dict(),
            "styles": {name: dataclasses.asdict(style) for name, style in self.styles.items()},
            "vocab_limit": self.vocab_limit,
            "vocabulary": self.vocabulary.to_json(),
            "pretrained": self.pretrained.card() if self.pretrained else None,
        }

    @classmethod
    def from_card(
        cls, card: dict[str, Any], weights: dict[str, np.ndarray], pretrained: Pretrained | None
    ) -> "TrainedModel":
        styles = {name: Style(**style) for name, style in card["styles"].items()}
        options, decode = (
            ModelOptions.pick(FORMAT_1_VALUES | card["model"]),
            DecodeOptions.pick(FORMAT_1_VALUES | card["decode"]),
        )
        vocabulary = Vocabulary.from_json(card["vocabulary"])
        return cls(options, decode, styles, vocabulary, weights, card["vocab_limit"], pretrained)

    def style_named(self, name: str | None) -> str:
        """Checks a style's name. The default is the target, where the model has one."""
        if name and name not in self.styles:
            raise UserError(f"--style={name}: this model's styles are {', '.join(self.styles)}")
        return name or list(self.styles)[-1]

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
        return dataclasses.replace(
            self,
            options=dataclasses.replace(self.options, **free),
            decode=dataclasses.replace(self.decode, **decode),
            styles={name: dataclasses.replace(s, **lengths) for name, s in self.styles.items()},
        )

    def refuse_contradictions(self, given: Mapping[str, Any], free: tuple[str, ...]) -> None:
        refuse_inapplicable(given, is_t5=bool(self.pretrained))
        for name, value in ModelOptions.only(given).items():
            actual = getattr(self.options, name)
            agrees = value == actual or (name, value) == ("vocab_size", self.vocab_limit)
            if not agrees and name not in free:
                raise UserError(
                    f"{show(name, value)} contradicts the model, which has {show(name, actual)}"
                )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(json.dumps(self.card(), sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].tobytes())
        return digest.hexdigest()


def save_best(path: Path, model: TrainedModel, **facts: Any) -> None:
    arrays.save(path, model.weights, {**facts, "card": model.card()})


def load_best(path: Path) -> TrainedModel:
    """`path` lies in a folder of a run folder."""
    weights, facts = arrays.load(path)
    card = facts["card"].get("pretrained")
    pretrained = frozen.load(path.parent.parent, card) if card else None
    return TrainedModel.from_card(facts["card"], weights, pretrained)
