"""Does what a run needs once, before its first step: the vocabulary, the examples and the first
weights.
"""

import dataclasses
import functools
import itertools
import logging
import math
from dataclasses import dataclass

import numpy as np

from tfsumm import files
from tfsumm.data.corpus import draw
from tfsumm.data.pipeline import prepared
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.data.rows import Row
from tfsumm.data.splits import Seen, Use, hashes_of
from tfsumm.decoding.search.rollouts import as_named
from tfsumm.errors import UserError
from tfsumm.model import networks
from tfsumm.model.families import family_of, poor_language_fit
from tfsumm.model.model_config import ModelConfig
from tfsumm.options.chat import is_chat
from tfsumm.options.declaration import show
from tfsumm.options.model import DecodeOptions
from tfsumm.options.train_config import TrainConfig
from tfsumm.options.training import GIVEN_TEACHER, TARGET_ROLES
from tfsumm.progress import example
from tfsumm.storage import frozen, opening, seen, trained
from tfsumm.storage.run_folder import INITIAL, RunFolder, stored_row
from tfsumm.storage.style import Style
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.vocabulary import Vocabulary, WordCounts, read_vocab_file
from tfsumm.training.setup import alignment, reference_form, sentence_scorer
from tfsumm.training.setup.corpora import RunCorpora, file_digests, input_files
from tfsumm.training.setup.examples import prepare_examples, sample_of
from tfsumm.training.setup.teacher import GivenTeacher, ModelTeacher, Teacher

log = logging.getLogger(__name__)

_HIGH_UNKNOWN_RATE = 0.3
_FEWEST_LONG_ROWS = 4
_SHOWN_PAIRS = 3
_DIGESTS = "files.json"
_UNFITTED = Style()


@dataclass(frozen=True)
class Prepared:
    """Dictionaries are keyed by role."""

    start: TrainedModel  # its styles are those of every corpus, not yet tuned
    examples: dict[str, PreparedExamples]
    validation: dict[str, list[Row]]


def refuse_changed_corpora(config: TrainConfig, folder: RunFolder) -> None:
    """Refuses to resume on changed corpora.

    A run trains on the rows that it prepared, and would silently ignore new ones.
    """
    path = folder.prepared / _DIGESTS
    before = files.read_json(path) if path.is_file() else {}  # format 1 kept none
    for flag, digest in file_digests(config).items() if before else ():
        if digest != before.get(flag, digest):
            # --init_from skips pre-training, so it would not learn a source's new rows.
            can_go_on = flag in ("target", "teacher_input") and folder.has_learned()
            raise UserError(
                f"{show(flag, getattr(config.run, flag))} has changed since the run in "
                f"{folder.path} read it. To train on the new rows, use another --run_dir"
                + f", with --init_from={folder.path} to keep what was learned"
                * can_go_on
            )


def has_its_corpora(config: TrainConfig, folder: RunFolder) -> bool:
    """Returns whether the source and the target are still where the run read them, and as they
    were.
    """
    path, now = folder.prepared / _DIGESTS, file_digests(config)
    before = files.read_json(path) if path.is_file() else now
    locations = {role: getattr(config.run, role) for role in ("source", "target")}
    in_files = [
        r
        for r, location in locations.items()
        if location and not location.startswith(("tfds:", "demo:"))
    ]
    return all(role in now and now[role] == before.get(role) for role in in_files)


def permissions_to_quote(config: TrainConfig, folder: RunFolder) -> int:
    """Returns the permissions of the run's files that quote its corpora."""
    quoted = itertools.chain([folder.prepared], *input_files(config).values())
    return files.permissions_to_quote(quoted, folder.path)


def load(folder: RunFolder) -> Prepared:
    if not folder.prepared.is_dir():
        raise files.DamagedFile(
            f"{folder.prepared} is missing, so the run cannot go on; start another with --init_from"
        )
    stored = files.read_json(folder.prepared / "validation.json")
    validation = {role: list(map(stored_row, rows)) for role, rows in stored.items()}
    examples = {role: PreparedExamples(folder.prepared / role) for role in validation}
    return Prepared(trained.load_best(folder.prepared / "start.npz"), examples, validation)


def prepare(config: TrainConfig, folder: RunFolder, parent: TrainedModel | None) -> None:
    run, digests, allowed = config.run, file_digests(config), permissions_to_quote(config, folder)
    known = seen.read(run.init_from) if parent else Seen()
    if run.teacher not in ("", GIVEN_TEACHER):  # what the teacher has met is no test of its student
        known = known.merged(seen.read(run.teacher))
    corpora = RunCorpora(config, known, parent)
    corpora.report()
    for role in corpora.corpora:
        for row in itertools.islice(corpora.training_rows(role), _SHOWN_PAIRS):
            texts = {"prompt": row.prompt} if row.prompt else {}
            texts |= {"article": row.article, "summary": row.summary}
            log.info("%s", example(f"A {role} pair as it was read, id {row.id}", texts))
    for corpus in corpora.corpora.values():
        known.rules_out_overlap(corpus)
    validation = {role: corpora.validation_rows(role) for role in corpora.roles}
    folder.prepared.mkdir(parents=True, exist_ok=True)
    files.restrict(folder.prepared, allowed)
    for role, teacher in _teachers(config, corpora, parent).items():
        corpora.add_summarized(role, teacher, folder.path, allowed)
        validation[role] = []
    start = _starting_model(config, corpora, parent)
    styles = dict(start.styles)
    for role in corpora.roles:
        name = run.style_name(role)
        if role in corpora.corpora:
            before = styles.get(name)
            if before and parent and parent.decode != config.decode:  # new flags replace its own
                least, penalty = config.decode.min_dec_steps, config.decode.length_penalty
                before = before.replace(min_length=least, length_penalty=penalty)
            rows = validation[role]
            styles[name] = _prepare_style(config, corpora, role, rows, start, before, folder)
            if styles[name].reading.by_passages:
                validation[role] = _few_long_rows(rows, styles[name], config.schedule.eval_size)
        else:
            style = styles[name] if role in TARGET_ROLES else _UNFITTED
            examples = _prepare_examples(config, corpora, role, start.model_config, style, folder)
            if role == "taught":  # the teacher may write symbols that the target's own pairs lack
                metadata = examples.metadata
                learns = style.reading.has_learned_aliases or metadata["with_stand_ins"] > 0
                symbols = tuple(metadata["symbols"])
                styles[name] = style.replace(symbols=symbols, has_learned_aliases=learns)

    if changed := [flag for flag, now in file_digests(config).items() if now != digests.get(flag)]:
        raise UserError(f"--{changed[0]} changed while it was being read; train again")
    files.write_json(folder.prepared / _DIGESTS, digests)
    seen.write(folder, _all_seen(corpora, validation, folder), allowed)
    plain = {
        role: [(r.id, r.article, r.references, r.prompt) for r in rows]
        for role, rows in validation.items()
    }
    files.write_json(folder.prepared / "validation.json", plain)
    if start.pretrained:
        frozen.save(folder.path, start.pretrained)
    if parent:
        trained.save_best(folder.best(INITIAL), parent)
    trained.save_best(folder.prepared / "start.npz", dataclasses.replace(start, styles=styles))
    files.restrict(folder.prepared, allowed)


def _few_long_rows(rows: list[Row], style: Style, most_passages: int) -> list[Row]:
    """Picks a few rows to validate by passages.

    Each passage costs as much as a short row, so all would take most of a run.
    """
    size = np.mean([len(row.article.encode()) for row in rows]) / style.reading.passage_bytes
    count = math.ceil(most_passages / np.clip(size, 1, style.reading.most_passages))
    return draw(rows, max(count, _FEWEST_LONG_ROWS), 0)


def _teachers(
    config: TrainConfig, corpora: RunCorpora, parent: TrainedModel | None
) -> dict[str, Teacher]:
    """Returns the teachers, by the role of the rows that each one labels."""
    run, checker = config.run, config.checking.checker
    teachers: dict[str, Teacher] = {}
    # Of a person's or a large model's summaries, a small network mostly doubts true rewordings.
    peer = checker if is_chat(checker) else "none"
    if run.teacher == GIVEN_TEACHER:
        teachers["taught"] = GivenTeacher(peer)
    elif is_chat(run.teacher):
        pairs, most = corpora.training_rows("target"), config.limits.max_chars or 0
        teachers["taught"] = ModelTeacher.chat(run.teacher, pairs, most, peer)
    elif run.teacher:
        teachers["taught"] = ModelTeacher.trained(run.teacher, run.target_style, checker)
    if run.unlabelled:
        if not (parent and run.target_style in parent.styles):
            raise UserError(
                f"--unlabelled needs an --init_from that has the style {run.target_style}; "
                "train on the pairs first"
            )
        teachers["unlabelled"] = ModelTeacher.trained(
            run.init_from, run.target_style, filters=False
        )
    return teachers


def _all_seen(corpora: RunCorpora, validation: dict[str, list[Row]], folder: RunFolder) -> Seen:
    seen = corpora.seen
    for role, rows in validation.items():
        seen = seen.marking(hashes_of(rows), Use.VALIDATED)
        seen = seen.marking(PreparedExamples(folder.prepared / role).hashes(), Use.TRAINED)
    for role, (_, _, test) in corpora.splits.items():
        if test is not None and (count := len(seen.having(test, Use.TRAINED, Use.VALIDATED))):
            message = "%d of %d test articles of %s are also in the training data; %s"
            name = corpora.corpora[role].name
            log.info(message, count, len(test), name, "no score will include them")
    return seen


def _starting_model(
    config: TrainConfig, corpora: RunCorpora, parent: TrainedModel | None
) -> TrainedModel:
    """Builds the model that training starts from, with the styles that it inherits."""
    run, options, vocabulary = config.run, config.model, _vocabulary(config, corpora, parent)
    pretrained = parent.pretrained if parent else None
    if not pretrained:
        options = dataclasses.replace(options, vocab_size=len(vocabulary))
    if parent and run.target:
        if run.target_style in parent.styles:
            log.info("Continuing the style %s; another --target_style adds one", run.target_style)
        parent = parent.ready_to_learn(run.target_style)
    model_config = ModelConfig(options, vocabulary, pretrained)
    inherited = parent.weights if parent else None
    weights = family_of(model_config).starting_weights(model_config, run, inherited)
    styles = dict(parent.styles) if parent else {}
    if run.starts_afresh:
        styles.pop("source", None)
    past = (parent.latest, parent.history) if parent else (run.target_style, ())
    limit = config.model.vocab_size
    return TrainedModel(
        options, config.decode, styles, vocabulary, weights, limit, pretrained, *past
    )


def _prepare_style(
    config: TrainConfig,
    corpora: RunCorpora,
    role: str,
    validation: list[Row],
    start: TrainedModel,
    before: Style | None,
    folder: RunFolder,
) -> Style:
    """Prepares the source's or the target's examples, and returns their style, not yet tuned."""
    limits, decode, model_config = config.limits, config.decode, start.model_config
    is_adapted = role == "target" or not config.run.target  # else the source is only to be kept
    reads_aliases = start.family.knows_first_names
    style = before or _UNFITTED.replace(reads_aliases=reads_aliases)
    if is_adapted or not before:
        style = _with_reading(config, corpora, role, validation, model_config, style)
        if style.reading.by_passages:
            log.info("%s: its summaries will be written passage by passage", role)
        if not networks.tokenizer_for(model_config).fits_language(
            [row.article for row in validation]
        ):
            log.warning("warning: %s", poor_language_fit(model_config, f"the {role}"))
    examples = _prepare_examples(config, corpora, role, model_config, style, folder)
    if not (before and role == "source" and _is_parents_source(config, examples)):
        style = _with_form(style, examples, start, decode)
    if is_adapted and limits.max_chars is not None:
        style = style.replace(max_chars=limits.max_chars)
    return style.replace(prompt=corpora.corpora[role].prompt)


def _with_reading(
    config: TrainConfig,
    corpora: RunCorpora,
    role: str,
    validation: list[Row],
    model_config: ModelConfig,
    style: Style,
) -> Style:
    strategy, is_new = config.limits.long_documents, not style.generation.max_length
    if strategy == "truncate":
        return style.replace(scorer=()).with_strategy(strategy)
    rows = sample_of(corpora.training_rows(role))
    style = style.replace(scorer=sentence_scorer.fit(as_named(rows, style)))
    if strategy == "auto" and style.reading.by_passages:
        strategy = "passages"
    may_suit = strategy == "auto" and is_new and family_of(model_config).reads_windows
    if strategy == "passages" or (may_suit and alignment.are_long(rows)):
        by_passages = reference_form.by_passages(style, rows, model_config.options.max_enc_steps)
        if strategy == "passages" or alignment.Aligner(by_passages, rows).aligns_most():
            return by_passages
    if strategy == "auto":
        strategy = sentence_scorer.strategy_to_train(
            list(as_named(validation, style)), model_config, style
        )
    return style.with_strategy(strategy)


def _with_form(
    style: Style, examples: PreparedExamples, start: TrainedModel, decode: DecodeOptions
) -> Style:
    """Returns `style` as its examples have it, with the flags' search."""
    most, metadata = start.options.max_dec_steps, examples.metadata
    family, usual_ids = start.family, tuple(metadata["usual_ids"])
    if family.knows_when_to_end:
        most = min(max(_longest(examples), 2 * decode.min_dec_steps), most)
    return style.replace(
        casing=metadata["casing"],
        symbols=tuple(metadata["symbols"]),
        banned_repeat=max(metadata["banned_repeat"], family.shortest_banned_repeat),
        usual_ids=() if family.has_vocabulary_to_extend else usual_ids,
        min_length=decode.min_dec_steps,
        min_share=0.0,
        max_length=most,
        length_penalty=decode.length_penalty,
        risk=(),
        has_learned_aliases=style.reading.has_learned_aliases or metadata["with_stand_ins"] > 0,
    )


def _prepare_examples(
    config: TrainConfig,
    corpora: RunCorpora,
    role: str,
    model_config: ModelConfig,
    style: Style,
    folder: RunFolder,
) -> PreparedExamples:
    options, keeps_texts = model_config.options, bool(config.objective.text_rewards)
    pairs = functools.partial(corpora.training_rows, role)
    examples = prepare_examples(pairs, model_config, style, folder.prepared / role, keeps_texts)
    _describe(role, examples)
    if (count := examples.metadata.get("too_long")) and not style.reading.by_passages:
        log.info(
            "%s: %d of %d documents do not fit in %s; their %s read",
            *(role, count, len(examples)),
            "the most windows"
            if style.reading.in_windows
            else f"--max_enc_steps={options.max_enc_steps}",
            "best sentences are" if style.reading.selects else "start is",
        )
    return examples


def _longest(examples: PreparedExamples) -> int:
    """Returns a length limit that no summary in this style should meet."""
    return int(1.5 * np.percentile(examples.index["summary"], 99)) + 4


def _vocabulary(
    config: TrainConfig, corpora: RunCorpora, parent: TrainedModel | None
) -> Vocabulary:
    run, options = config.run, config.model

    def counted(*roles: str) -> WordCounts:
        return prepared.count_words(itertools.chain(*map(corpora.training_rows, roles)), options)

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
        roles = ["source", "target"] if run.method == "joint" else ["source"]
        if run.teacher:
            roles = [role for role in corpora.roles if role != "extract"]
        vocabulary = counted(*roles).vocabulary(options.vocab_size)
    if run.extend_vocab:
        extended = counted("target").extend(vocabulary, run.extend_vocab)
        log.info("Added %d words of the target to the vocabulary", len(extended) - len(vocabulary))
        return extended
    return vocabulary


def _is_parents_source(config: TrainConfig, examples: PreparedExamples) -> bool:
    """Returns whether the starting model was fitted to these very examples, so that its style can
    stay.
    """
    try:
        theirs = PreparedExamples(opening.run_of(config.run.init_from).prepared / "source")
    except files.DamagedFile:
        return False
    return np.array_equal(theirs.index, examples.index)


def unknown_rate(examples: PreparedExamples) -> float:
    return examples.metadata["article_unknown"] / examples.metadata["article_tokens"]


def _describe(role: str, examples: PreparedExamples) -> None:
    metadata, rate = examples.metadata, unknown_rate(examples)
    log.info(
        "%s: %d examples, %s casing; %.1f%% of article tokens are unknown, %.1f%% of summary "
        "tokens can be neither written nor copied, %.1f%% of summaries are truncated",
        role,
        len(examples),
        metadata["casing"],
        100 * rate,
        100 * metadata["summary_unknown"] / metadata["summary_tokens"],
        100 * metadata["truncated"] / len(examples),
    )
    if rate > _HIGH_UNKNOWN_RATE:
        log.warning(
            "warning: the %s has a high unknown-word rate; check its language and --tokenizer, "
            "or raise --vocab_size or --extend_vocab",
            role,
        )
