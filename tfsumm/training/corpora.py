"""The rows that a run trains and validates on."""

import contextlib
import hashlib
import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfsumm.config import FORMAT_1_VALUES
from tfsumm.data.corpus import Corpus, draw, is_pair
from tfsumm.data.rows import Row, article_hash
from tfsumm.errors import UserError
from tfsumm.progress import progress
from tfsumm.storage.seen import Seen
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.sentences import split_sentences
from tfsumm.train_config import TrainConfig
from tfsumm.training.teacher import TaughtRows

log = logging.getLogger(__name__)


def open_corpus(config: TrainConfig, role: str) -> Corpus:
    """The `source` or `target`, with the splits that it lacks held out of its training rows."""
    corpus = Corpus(getattr(config.run, role), config.read_options(role), role)
    corpus.hold_out("validation", *(["test"] if config.run.report_split == "test" else []))
    return corpus


def file_digests(config: TrainConfig) -> dict[str, str]:
    """For each corpus that is files, and is still there: a digest of their contents."""
    digests = {}
    for role in ("source", "target"):
        spec, digest = getattr(config.run, role), hashlib.sha256()
        if spec and not spec.startswith(("tfds:", "demo:")):
            with contextlib.suppress(UserError):
                for path in Corpus(spec, config.read_options(role)).paths():
                    with path.open("rb") as file:
                        digest.update(hashlib.file_digest(file, "sha256").digest())
                digests[role] = digest.hexdigest()
    return digests


class RunCorpora:
    """A role is `source`, `target`, `extract` or `taught`.

    The last two are articles paired with their lead sentences, and with a teacher's summaries.
    """

    def __init__(self, config: TrainConfig, known: Seen | None = None) -> None:
        """`known` are the rows that the starting model and the teacher have met."""
        self._config = config
        run = config.run
        self.corpora = {r: open_corpus(config, r) for r in ("source", "target") if getattr(run, r)}
        if known and run.target and known.held_out.size:
            self.corpora["target"].keep_apart(
                *(set(x.tolist()) for x in (known.held_out, known.trained_on))
            )
        self._reported: set[str] = set()
        self._taught: Iterable[Row] = ()
        self._few: list[Row] = []
        if run.target_size:
            self._few = draw(self._pairs("target", "train"), run.target_size, run.seed)
            if len(self._few) < run.target_size:
                raise UserError(
                    f"--target_size={run.target_size}, "
                    f"but {run.target} has {len(self._few)} training rows"
                )
        extracts = ["extract"] if config.schedule.extract_steps and not run.init_from else []
        self.roles = [*self.corpora, *extracts]

    def add_taught(self, teacher: TrainedModel, folder: Path) -> None:
        """Has the teacher summarize each article of its input that is not one of the target's."""
        run, read = self._config.run, self._config.read
        inputs = [Corpus(spec, read) for spec in run.teacher_input]
        own = {article_hash(row.article) for row in self.training_rows("target")}
        own.update(self.corpora["target"].held_out_hashes(own_too=True))

        def articles() -> Iterator[Row]:
            met = set(own)
            for row in itertools.chain(*(each.rows("train", ("article",)) for each in inputs)):
                if row.article.strip() and (key := article_hash(row.article)) not in met:
                    met.add(key)
                    yield row

        self._taught = TaughtRows(teacher, run.target_style, articles, folder)
        self.roles.append("taught")

    def training_rows(self, role: str) -> Iterable[Row]:
        if role == "taught":
            return progress(iter(self._taught), "reading the teacher's summaries")
        if role == "extract":
            return progress(self._extracts(self._articles()), "reading extracts")
        return self._few if role == "target" and self._few else self._pairs(role, "train")

    def validation_rows(self, role: str) -> list[Row]:
        run, most = self._config.run, self._config.schedule.eval_size
        if role == "extract":
            return list(self._extracts(self.validation_rows("source")))
        if role == "target" and run.target_size:
            return draw(self._pairs(role, "validation"), min(most, run.target_size // 4), run.seed)
        return draw(self._pairs(role, "validation"), most, 0)

    def origin(self, role: str) -> str:
        """Changes if the source's training rows may have. Other roles are never reused."""
        corpus = self.corpora.get(role)
        if (
            role != "source"
            or corpus is None
            or not corpus.files
            or not corpus.has_own("validation")
        ):
            return ""
        stats = [
            (str(p.resolve()), p.stat().st_size, p.stat().st_mtime_ns)
            for p in corpus.files["train"]
        ]
        read = self._config.read_options(role).as_dict()
        read = {k: v for k, v in read.items() if v != FORMAT_1_VALUES.get(k)}  # as format 1 had it
        held = self._config.run.report_split == "test" and not corpus.has_own("test")
        return json.dumps([stats, read, held])

    def _pairs(self, role: str, split: str) -> Iterator[Row]:
        corpus, kept, skipped = self.corpora[role], 0, 0
        for row in progress(corpus.rows(split), f"reading {corpus.name}"):
            if is_pair(row):
                kept += 1
                yield row
            else:
                skipped += 1
        if not kept:
            raise UserError(f"{corpus.spec} has no {split} row with both an article and a summary")
        if skipped and role + split not in self._reported:
            self._reported.add(role + split)
            log.info(
                "%s: skipped %d %s rows with an empty article or summary",
                corpus.name,
                skipped,
                split,
            )

    def _articles(self) -> Iterator[Row]:
        specs, read = self._config.run.extracts, self._config.read
        named = (Corpus(spec, read).rows("train", needs=("article",)) for spec in specs)
        return itertools.chain.from_iterable(
            named if specs else map(self.training_rows, self.corpora)
        )

    def _extracts(self, rows: Iterable[Row]) -> Iterator[Row]:
        count, found = self._config.run.extract_sentences, False
        for row in rows:
            if lead := split_sentences(row.article, count):
                found = True
                yield Row(row.id, row.article, ("\n".join(lead),))
        if not found:
            raise UserError("--extracts holds no article")
