"""Defines a style's settings: how its documents are read, and how its summaries are searched and
written.

A style also has its own weights, which `TrainedModel` holds. Each stage takes only its own config.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfsumm.options.model import LimitOptions
from tfsumm.text.layout import heading_form, heading_hash


@dataclass(frozen=True)
class GenerationConfig:
    """The limits of search. Lengths are in tokens and, by passages, are those of one passage."""

    min_length: int = 0
    max_length: int = 0
    length_penalty: float = 0.0
    min_share: float = 0.0  # if not 0, `min_length` is at most this share of the article's tokens
    max_chars: int = 0  # of the whole summary; 0 is no limit
    most_gathered: int = 0  # by passages, the whole summary's tokens; 0 is no limit
    banned_repeat: int = 0  # in words; a shorter repeat is free, whatever its article does
    # The tokens that its summaries use without copying them, the commonest first: see --shortlist.
    usual_ids: tuple[int, ...] = ()


@dataclass(frozen=True)
class ReadingConfig:
    """What the network is given of a document."""

    prompt: str = ""
    strategy: str = "truncate"  # for a long document, as --long_documents names it
    scorer: tuple[float, ...] = ()  # the weights that rank its sentences; see text/excerpts.py
    passage_bytes: int = 0
    most_passages: int = 0  # that are read of one document
    reads_aliases: bool = False  # for anonymous speakers; see text/speaker_aliases.py
    has_learned_aliases: bool = False  # so it might write one in any document's summary

    @property
    def by_passages(self) -> bool:
        return self.strategy == "passages"

    @property
    def in_windows(self) -> bool:
        """Returns whether the encoder reads on past one window."""
        return self.strategy in ("windows", "passages")

    @property
    def selects(self) -> bool:
        """Returns whether a document that still does not fit is read by its best sentences."""
        return self.strategy in ("select", "windows") and bool(self.scorer)


@dataclass(frozen=True)
class FormatConfig:
    """How a summary is written out. Headings and gaps apply only to a summary by passages."""

    casing: str = "plain"
    symbols: tuple[str, ...] = ()  # what it writes with spare ids; with none, it has no layout
    # A heading may be someone's name, so only its short hash and its form are kept.
    heading_hashes: tuple[int, ...] = ()  # in their usual order
    heading_forms: tuple[str, ...] = ()
    run_in_hashes: tuple[int, ...] = ()  # of the headings that open a line, as "Treatment: " does
    gaps: tuple[str, ...] = ()  # before a heading, after one, and between sentences of prose


_STORED_NAMES = {
    "banned_repeat": "form_words",
    "reads_aliases": "reads_stand_ins",
    "has_learned_aliases": "has_learned_stand_ins",
}


@dataclass(frozen=True)
class Style:
    """The settings of the summaries that one corpus taught."""

    generation: GenerationConfig = dataclasses.field(default_factory=GenerationConfig)
    reading: ReadingConfig = dataclasses.field(default_factory=ReadingConfig)
    format: FormatConfig = dataclasses.field(default_factory=FormatConfig)
    risk: tuple[float, ...] = ()  # see decoding/ranking/risk.py

    def replace(self, **changes: Any) -> "Style":
        """Returns a copy with `changes`, each of which goes to the config that has that field."""
        configs = {}
        for name in ("generation", "reading", "format"):
            config = getattr(self, name)
            values = {field: changes.pop(field) for field in vars(config) if field in changes}
            configs[name] = dataclasses.replace(config, **values)
        return dataclasses.replace(self, **configs, **changes)

    def with_headings(self, headings: Sequence[str], run_ins: Sequence[str]) -> "Style":
        return self.replace(
            heading_hashes=tuple(map(heading_hash, headings)),
            heading_forms=tuple(map(heading_form, headings)),
            run_in_hashes=tuple(map(heading_hash, run_ins)),
        )

    def with_strategy(self, strategy: str) -> "Style":
        """Changes how a long document is read. A style with no scorer cannot select."""
        can_apply = strategy != "select" or self.reading.scorer
        return self.replace(strategy=strategy if can_apply else "truncate")

    def limited(self, given: Mapping[str, Any]) -> "Style":
        """Applies those of the `LimitOptions` that are `given`."""
        options = LimitOptions.pick(given)
        limits = {"max_chars": options.max_chars, "prompt": options.prompt}
        style = self.replace(**{name: value for name, value in limits.items() if value is not None})
        # Writing by passages is learned, so it is neither taken up nor given up afterwards.
        if options.long_documents in ("auto", "passages") or self.reading.by_passages:
            return style
        return style.with_strategy(options.long_documents)

    def metadata(self) -> dict[str, Any]:
        """Returns the one flat object that runs and exports store."""
        reading = self.reading
        values = vars(self.generation) | vars(reading) | vars(self.format) | {"risk": self.risk}
        del values["strategy"]
        values |= {"selects": reading.selects, "windows": reading.in_windows}
        values["passage_bytes"] *= reading.by_passages
        return {_STORED_NAMES.get(name, name): value for name, value in values.items()}

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> "Style":
        field_of = {stored: name for name, stored in _STORED_NAMES.items()}
        values = {
            field_of.get(k, k): tuple(v) if isinstance(v, list) else v for k, v in metadata.items()
        }
        is_on = {"passages": values.get("passage_bytes"), "windows": values.pop("windows", False)}
        is_on |= {"select": values.pop("selects", False), "truncate": True}
        # Format 4 kept the headings' text, and a usual length.
        headings, run_ins = values.pop("headings", ()), values.pop("run_in_headings", ())
        values.pop("usual_chars", None)
        style = cls().replace(strategy=next(filter(is_on.get, is_on)), **values)
        return style.with_headings(headings, run_ins) if headings or run_ins else style
