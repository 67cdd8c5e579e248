"""What a run does once, before its first step: the vocabulary, the examples, the first weights."""

import dataclasses
import hashlib
import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.config import DecodeOptions, ModelOptions, TrainConfig
from tfsumm.data import prepared
from tfsumm.data.prepared import PreparedExamples
from tfsumm.data.rows import Row
from tfsumm.errors import UserError
from tfsumm.model import networks
from tfsumm.model.blueprint import Blueprint
from tfsumm.storage import frozen, opening, seen, trained
from tfsumm.storage.run_folder import RunFolder
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.text.vocabulary import Vocabulary, WordCounts, read_vocab_file
from tfsumm.training.corpora import RunCorpora, file_digests

log = logging.getLogger(__name__)

_HIGH_UNKNOWN_RATE = 0.3
_DIGESTS = "files.json"


@dataclass(frozen=True)
class Prepared:
    """Dictionaries are keyed by role."""

    start: TrainedModel  # its styles are those of every corpus, not yet tuned
    examples: dict[str, PreparedExamples]
    validation: dict[str, list[Row]]


def is_prepared(folder: RunFolder) -> bool:
    return folder.has_begun and (folder.prepared / "start.npz").is_file()


def refuse_changed_corpora(config: TrainConfig, folder: RunFolder) -> None:
    """A run trains on the rows that it prepared, so it would ignore new ones with no word."""
    path = folder.prepared / _DIGESTS
    before = files.read_json(path) if path.is_file() else {}  # format 1 kept none
    for role, digest in file_digests(config).items() if before else ():
        if digest != before.get(role, digest):
            raise UserError(
                f"{getattr(config.run, role)} has changed since the run in {folder.path} read it. "
                "To train on the new rows, use another --run_dir, with "
                f"--init_from={folder.path} to keep what was learned"
            )


def load(folder: RunFolder) -> Prepared:
    stored = files.read_json(folder.prepared / "validation.json")
    validation = {role: [Row(i, a, tuple(r)) for i, a, r in rows] for role, rows in stored.items()}
    examples = {role: PreparedExamples(folder.prepared / role) for role in validation}
    return Prepared(trained.load_best(folder.prepared / "start.npz"), examples, validation)


def inherit(config: TrainConfig, given: Mapping[str, Any], parent: TrainedModel) -> TrainConfig:
    """`config` with the sizes of the model that it starts from, and that model's search."""
    # Parts that start at zero may be added; nothing trained may be dropped.
    added = [name for name in ("style_vector", "coverage") if not getattr(parent.options, name)]
    if not parent.weights:
        added = ["rank", "pointer_gen", "copy_cues", "coverage"]
    free = ("max_enc_steps", "max_dec_steps", *added)
    parent.refuse_contradictions(given, free)
    changes = {name: given[name] for name in free if name in given}
    if not parent.pretrained:
        has_vector = parent.options.style_vector or config.model.style_vector
        changes.setdefault("style_vector", has_vector)
        limit = parent.vocab_limit or len(parent.vocabulary)
        changes["vocab_size"] = given.get("vocab_size", limit)
    decode = DecodeOptions(**(parent.decode.as_dict() | DecodeOptions.only(given)))
    return dataclasses.replace(
        config, model=dataclasses.replace(parent.options, **changes), decode=decode
    )


def prepare(config: TrainConfig, folder: RunFolder, parent: TrainedModel | None) -> None:
    """Reads every row, so that a bad one stops the run now and not hours in."""
    corpora = RunCorpora(config)
    validation = {role: corpora.validation_rows(role) for role in corpora.roles}
    tests = {c.name: list(c.pairs("test")) for c in corpora.corpora.values() if c.has("test")}
    vocabulary, options = _vocabulary(config, corpora, parent), config.model
    pretrained = parent.pretrained if parent else None
    if not pretrained:
        options = dataclasses.replace(options, vocab_size=len(vocabulary))
    blueprint = Blueprint(options, vocabulary, pretrained)
    weights = networks.starting_weights(blueprint, config.run, parent.weights if parent else None)

    encoding = (vocabulary.digest(), options.tokenizer, options.pointer_gen)
    if pretrained:
        encoding = (pretrained.digest, "pieces", True)
    lengths = (options.max_enc_steps, options.max_dec_steps)
    styles = dict(parent.styles) if parent else {}
    for role in corpora.roles:
        place, origin = folder.prepared / role, corpora.origin(role)
        origin = origin and hashlib.sha256(repr((origin, encoding, lengths)).encode()).hexdigest()
        theirs = Path(config.run.init_from) / "prepared" / role
        reused = bool(parent) and _reuse(theirs, place, origin)
        if not reused:
            prepared.prepare(
                corpora.training_rows(role), networks.codec_for(blueprint), place, origin
            )
        examples = PreparedExamples(place)
        _describe(role, examples)
        keeps_style = reused and parent and parent.decode == config.decode
        if role != "extract" and not keeps_style:
            decode = config.decode
            styles[role] = Style(
                examples.facts["casing"],
                decode.min_dec_steps,
                _longest(examples, options) if pretrained else options.max_dec_steps,
                decode.length_penalty,
            )
    if parent:
        seen.write(folder.path / seen.INHERITED, seen.read(config.run.init_from))
    for name, rows in tests.items():
        if count := seen.among(seen.read(folder.path), rows).sum():
            message = "warning: %d of %d test articles of %s are also in the training data"
            log.warning(message, count, len(rows), name)
    files.write_json(folder.prepared / _DIGESTS, file_digests(config))

    plain = {role: [dataclasses.astuple(row) for row in rows] for role, rows in validation.items()}
    files.write_json(folder.prepared / "validation.json", plain)
    if pretrained:
        frozen.save(folder.path, pretrained)
    if parent:
        trained.save_best(folder.best(opening.INITIAL), parent, tuned=True)
    start = TrainedModel(
        options, config.decode, styles, vocabulary, weights, config.model.vocab_size, pretrained
    )
    trained.save_best(folder.prepared / "start.npz", start)


def _longest(examples: PreparedExamples, options: ModelOptions) -> int:
    """A length limit that no summary in this style should meet."""
    return min(int(1.5 * np.percentile(examples.index["summary"], 99)) + 4, options.max_dec_steps)


def _vocabulary(
    config: TrainConfig, corpora: RunCorpora, parent: TrainedModel | None
) -> Vocabulary:
    run, options = config.run, config.model

    def counted(*roles: str) -> WordCounts:
        counts = WordCounts()
        for role in roles:
            prepared.count_words(corpora.training_rows(role), options, counts)
        return counts

    if run.vocab_path:
        vocabulary = read_vocab_file(run.vocab_path, options.vocab_size)
        if parent and vocabulary.words != parent.vocabulary.words[: len(vocabulary)]:
            raise UserError(
                f"--vocab_path={run.vocab_path} is not the vocabulary of --init_from; "
                "to add words, use --extend_vocab"
            )
    if parent:
        vocabulary = parent.vocabulary
    elif not run.vocab_path:
        roles = ("source", "target") if run.method == "joint" else ("source",)
        empty = Vocabulary.of(())
        vocabulary = counted(*roles).extend(empty, options.vocab_size - len(empty))
    if run.extend_vocab:
        extended = counted("target").extend(vocabulary, run.extend_vocab, min_count=3)
        log.info("Added %d words of the target to the vocabulary", len(extended) - len(vocabulary))
        return extended
    return vocabulary


def _reuse(theirs: Path, ours: Path, origin: str) -> bool:
    """Copies the examples of the run that this one starts from, if they are the same."""
    facts = theirs / "facts.json"
    if not (origin and facts.is_file() and files.read_json(facts)["origin"] == origin):
        return False
    shutil.copytree(theirs, ours, dirs_exist_ok=True)
    return True


def unknown_rate(examples: PreparedExamples) -> float:
    return examples.facts["article_unknown"] / examples.facts["article_tokens"]


def _describe(role: str, examples: PreparedExamples) -> None:
    facts, rate = examples.facts, unknown_rate(examples)
    log.info(
        "%s: %d examples, %s casing; %.1f%% of article tokens are unknown, %.1f%% of summary "
        "tokens can be neither written nor copied, %.1f%% of summaries are truncated",
        role,
        len(examples),
        facts["casing"],
        100 * rate,
        100 * facts["summary_unknown"] / facts["summary_tokens"],
        100 * facts["truncated"] / len(examples),
    )
    if rate > _HIGH_UNKNOWN_RATE:
        log.warning(
            "warning: the %s has a high unknown-word rate; check its language and --tokenizer, "
            "or raise --vocab_size or --extend_vocab",
            role,
        )
