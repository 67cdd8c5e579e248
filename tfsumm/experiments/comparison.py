"""Training and scoring every system of a comparison. Each run resumes, and its scores are kept."""

import hashlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files, flagfiles
from tfsumm.config import FORMAT_1_VALUES, PER_CORPUS
from tfsumm.data.corpus import Corpus
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, scoring
from tfsumm.experiments.comparison_report import REPORTS
from tfsumm.experiments.systems import CompareOptions, System, applicable, systems
from tfsumm.storage import arrays, opening, seen
from tfsumm.train_config import TrainConfig
from tfsumm.training import run
from tfsumm.training.corpora import RunCorpora, open_corpus

log = logging.getLogger(__name__)

_ROLES = ("source", "target")
_FINETUNE_EVAL_EVERY = 20  # on a few hundred rows, fine-tuning is at its best early and briefly


class Comparison:
    def __init__(self, given: Mapping[str, Any], traces: run.Traces | None = None) -> None:
        own = {k: v for k, v in given.items() if k not in CompareOptions.names()}
        # Every run holds out the same test rows from a corpus that has none.
        self._config = config = TrainConfig.from_options(
            {"run_dir": "runs/compare", **own, "report_split": "test"}
        )
        if not config.run.target:
            raise UserError("compare needs --target")
        if config.run.teacher or config.run.decoder_layers:
            raise UserError("--teacher and --decoder_layers cannot apply to compare; use train")
        self._roles = [role for role in _ROLES if getattr(config.run, role)]
        corpora = {role: getattr(config.run, role) for role in _ROLES}
        self._given = {**own, **corpora, "report_split": "test"}
        base = config.run.init_from
        is_t5 = bool(base and opening.load_model(base).pretrained)
        self._options = applicable(given, config, is_t5)
        self._from_scratch = bool(config.run.source) and not is_t5
        self.folder = Path(config.run.run_dir).expanduser()
        self._traces = traces or run.Traces()

        opened = [(role, open_corpus(config, role)) for role in self._roles]
        opened += [("unseen", Corpus(spec, config.read)) for spec in self._options.unseen]
        self._rows = [scoring.scorable_rows(corpus, "test") for _, corpus in opened]
        if base:
            advice = "train --init_from again with --report_split=test, which holds these rows out"
            self._rows = [
                seen.unseen(seen.read(base), corpus.name, rows, advice)
                for (_, corpus), rows in zip(opened, self._rows, strict=True)
            ]
        read = [path for _, corpus in opened for path in corpus.paths()]
        for name in REPORTS:
            files.refuse_overwriting("run_dir", self.folder / name, read)
        self._corpora: list[dict[str, Any]] = [
            {
                "name": c.name,
                "role": role,
                "count": len(rows),
                "weight": scoring.training_size(c, len(rows)),
            }
            for (role, c), rows in zip(opened, self._rows, strict=True)
        ]

    def run(self) -> dict[str, Any]:
        results = []
        for name, fitting in (
            ("first sentences", baselines.fitting_lead),
            ("first words", baselines.fitting_first),
        ):
            scores = [
                scoring.score(rows, scoring.baseline_outputs(fitting(rows), rows))
                for rows in self._rows
            ]
            results.append({"experiment": "transfer", "name": name, **self._named(scores)})
        target_rows = self._corpora[self._roles.index("target")]["weight"]
        for system in systems(self._config, self._options, target_rows):
            if system.recipe == "in_domain" and not self._from_scratch:
                continue
            log.info("== %s: %s %s", system.experiment, system.name, system.changes or "")
            model = self._train(system)
            settings = self._config.as_dict() | system.changes
            facts = {key: settings[key] for key in ("seed", "target_size")} | {"model": str(model)}
            scores = self._score(model, system)
            results.append(
                {
                    "experiment": system.experiment,
                    "name": system.name,
                    **facts,
                    **self._named(scores),
                }
            )
        return {"corpora": self._corpora, "systems": results}

    def _named(self, scores: list[dict[str, Any]]) -> dict[str, Any]:
        return scoring.with_averages([c | s for c, s in zip(self._corpora, scores, strict=True)])

    def _train(self, system: System) -> Path:
        given = _reversed(self._given) if system.reverse else self._given
        changed = _changed(given, system.changes)
        if system.recipe == "joint":
            return self._run("joint", changed | {"method": "joint", "init_from": ""})
        if system.recipe == "in_domain":
            return self._in_domain(changed)

        base = given.get("init_from")
        if not base:
            pretraining = {
                "method": "transfer_rl",
                "transfer_steps": 0,
                "coverage_steps": 0,
                "extend_vocab": 0,
            }
            base = self._run("pretrained", _changed(given, pretraining))
        changed |= {"init_from": str(base), "self_critic_steps": 0, "method": "transfer_rl"}
        if system.recipe == "source_only":
            if given.get("init_from") or self._config.schedule.coverage_steps == 0:
                return Path(base)
            return self._run(
                "source_only", _changed(changed, {"transfer_steps": 0, "extend_vocab": 0})
            )
        if system.recipe == "transfer_rl":
            return self._run("transfer_rl", changed)
        every = min(self._config.schedule.transfer_eval_every, _FINETUNE_EVAL_EVERY)
        changed |= {"method": "finetune", "transfer_eval_every": every}
        if not any(changed.get(f"{phase}_epochs") for phase in ("transfer", "coverage")):
            changed["source"] = ""  # it would only be validated on, which takes most of the time
        rates = (
            float(multiple) * self._config.optimizer.transfer_lr
            for multiple in self._options.finetune_lrs
        )
        tried = [self._run("finetune", changed | {"transfer_lr": rate}) for rate in rates]
        return max(tried, key=lambda path: arrays.load(opening.locate(str(path)))[1]["score"])

    def _in_domain(self, given: dict[str, Any]) -> Path:
        """Trains from scratch on the very rows of the target that the other methods get."""
        config = TrainConfig.from_options(given)
        folder = self.folder / f"target_rows-{config.run.target_size}-{config.run.seed}"
        corpora = RunCorpora(config)
        splits = {
            "train": corpora.training_rows("target"),
            "validation": corpora.validation_rows("target"),
        }
        for split, rows in splits.items():
            with files.replacing(folder / f"{split}.jsonl") as file:
                for row in rows:
                    record = {"id": row.id, "article": row.article, "references": row.references}
                    file.write(json.dumps({**record, "summary": row.summary}).encode() + b"\n")
        changes = {
            **dict.fromkeys(("target", "init_from"), ""),
            **dict.fromkeys(("target_size", "extend_vocab", "self_critic_steps"), 0),
            "source": str(folder),
            "method": "transfer_rl",
            "target_style": "target",
            "report_split": "none",
            "encoding": "utf-8",
            "source_encoding": "",
            "source_article_field": "article",
            "source_summary_field": "summary",
            "article_field": config.read_options("source").article_field,
            "extracts": config.run.extracts or (config.run.source,),
            "patience": config.schedule.patience or 3,
        }
        if config.run.target_size:
            changes["eval_every"] = config.schedule.transfer_eval_every
        return self._run("in_domain", given | changes)

    def _run(self, recipe: str, given: dict[str, Any]) -> Path:
        """Runs with the same options share a folder, so each is trained once."""
        settings = TrainConfig.from_options(given).as_dict()
        ignored = ("run_dir", *self._config.operation.names())

        def named_without(*names: str) -> Path:
            kept = {name: value for name, value in settings.items() if name not in names}
            return self.folder / f"{recipe}-{_digest(kept)}"

        # A run that format 1 began is named by the options that there were then.
        folder = named_without(*ignored, *FORMAT_1_VALUES)
        if not folder.is_dir() or any(given.get(k, v) != v for k, v in FORMAT_1_VALUES.items()):
            folder = named_without(*ignored)
        if given.get("init_from"):  # they are for the runs that start from nothing
            given = {name: value for name, value in given.items() if name != "extracts"}
        run.train(given | {"run_dir": str(folder)}, self._traces, export=False)
        return folder

    def _score(self, path: Path, system: System) -> list[dict[str, Any]]:
        model = opening.load_model(str(path))
        roles = [
            *(_ROLES[::-1] if system.reverse else self._roles),
            *[self._options.unseen_style] * len(self._options.unseen),
        ]
        scores = []
        for role, rows in zip(roles, self._rows, strict=True):
            style = self._config.run.style_name(role)
            style = style if style in model.styles else "source"
            key = _digest(
                [model.fingerprint(), style, [(row.article, row.references) for row in rows]]
            )
            kept = self.folder / "scores" / f"{key}.json"
            if not kept.is_file():
                outputs = scoring.model_outputs(self._traces.summarizers.get(model), rows, style)
                files.write_json(kept, {"style": style, **scoring.score(rows, outputs)})
            scores.append(files.read_json(kept))
        return scores


def _reversed(given: Mapping[str, Any]) -> dict[str, Any]:
    """The target becomes the source, and is pre-trained on in full."""
    swapped = {
        ours + rest: given.get(theirs + rest, "")
        for ours, theirs in (_ROLES, _ROLES[::-1])
        for rest in ("", *(f"_{name}" for name in PER_CORPUS))
    }
    return {**given, **swapped, "init_from": ""}


def _changed(given: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(given)
    for name, value in changes.items():
        flagfiles.give(result, name, value)
    return result


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
