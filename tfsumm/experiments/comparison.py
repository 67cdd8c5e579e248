"""Trains and scores every system of a comparison. Each run resumes, and its scores are kept."""

import functools
import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.data.corpus import Corpus
from tfsumm.data.fields import with_own_prompt
from tfsumm.data.rows import Row
from tfsumm.data.splits import Seen, Use
from tfsumm.errors import UserError
from tfsumm.evaluation import baselines, scoring
from tfsumm.experiments import own_systems, significance
from tfsumm.experiments.comparison_report import REPORTS
from tfsumm.experiments.systems import CompareOptions, System, applicable, method_name, systems
from tfsumm.options import flagfiles
from tfsumm.options.model import DecodeOptions, ModelOptions
from tfsumm.options.reading import PER_CORPUS
from tfsumm.options.train_config import TrainConfig
from tfsumm.options.training import PHASES
from tfsumm.storage import arrays, opening, seen
from tfsumm.storage.run_folder import INITIAL, RunFolder
from tfsumm.training import hooks, run
from tfsumm.training.setup import inheritance
from tfsumm.training.setup.corpora import RunCorpora, input_files, rows_to_test

log = logging.getLogger(__name__)

_ROLES = ("source", "target")
_ADVICE = "add other rows, or train --init_from again with --report_split=test to hold some out"
_SHOWN_IN_NAMES = (
    "seed",
    "target_size",
    "transfer_lr",
    "eta_end",
    "zeta_clipping",
    "coverage_steps",
)
_BASELINES = {"first sentences": baselines.fitting_lead, "first words": baselines.fitting_first}
_FINETUNE_EVAL_EVERY = 20  # on a few hundred rows, fine-tuning is at its best early and briefly


class Comparison:
    def __init__(self, given: Mapping[str, Any], traces: run.Traces | None = None) -> None:
        given, self._own_systems = own_systems.taken_from(given)
        train_options = {k: v for k, v in given.items() if k not in CompareOptions.names()}
        base = train_options.get("init_from") and str(train_options["init_from"])
        parent = opening.load_model(base) if base else None
        train_options = inheritance.with_recipe(train_options, parent) if parent else train_options
        if (
            train_options.get("select_by") == "auto"
        ):  # every system must choose its step in the same way
            train_options["select_by"] = "rouge"
        # Every run holds out the same test rows from a corpus that has none.
        plain = {
            "run_dir": "runs/compare",
            **hooks.taken_from(train_options)[0],
            "report_split": "test",
        }
        self._config = config = TrainConfig.from_options(plain)
        if not config.run.target:
            raise UserError("compare needs --target")
        if config.objective.text_rewards or {"zeta", "eta"} & train_options.keys():
            raise UserError("Give your own reward or schedule in a --system, so the others lack it")
        if config.run.teacher:
            raise UserError("--teacher cannot apply to compare; use train")
        self._roles = [role for role in _ROLES if getattr(config.run, role)]
        corpora = {role: getattr(config.run, role) for role in _ROLES}
        self._given = {**train_options, **corpora, "report_split": "test"}
        can_start_afresh = not parent or parent.family.trains_from_nothing
        self._options = applicable(given, config, can_start_afresh)
        self._from_scratch = bool(config.run.source) and can_start_afresh
        self.folder = Path(config.run.run_dir).expanduser()
        self._traces = traces or run.Traces()

        corpora_read = RunCorpora(config, seen.read(base) if base else None, parent)
        met = corpora_read.seen
        for assignment in corpora_read.assigned.values():
            met = met.marking(assignment.train, Use.TRAINED)
        self._opened = list(corpora_read.corpora.items())
        unseen = (Corpus(location, config.read_options()) for location in self._options.unseen)
        self._opened += [("unseen", corpus) for corpus in unseen]
        self._rows = [self._scored_rows(role, corpus, met) for role, corpus in self._opened]
        self._code = {
            name: hooks.digest(system_flags) for name, system_flags in self._own_systems.items()
        }
        self._read = [path for _, corpus in self._opened for path in corpus.paths()]
        for name in REPORTS:
            files.refuse_overwriting("run_dir", self.folder / name, self._read)
        self._weights = [len(assignment.train) for assignment in corpora_read.assigned.values()]
        target_rows = self._weights[self._roles.index("target")]
        every = systems(config, self._options, self._own_systems, target_rows)
        self._systems = [
            system_run
            for system_run in every
            if system_run.recipe != "in_domain" or self._from_scratch
        ]
        self._refuse_unclear_names()

    def _refuse_unclear_names(self) -> None:
        of_papers = (s.name for s in self._systems if s.experiment not in ("own", "curve"))
        papers = [*_BASELINES, *of_papers]
        if taken := [name for name in self._own_systems if name in papers]:
            raise UserError(f"--system: {taken[0]} is the name of one of compare's own systems")
        names = list(dict.fromkeys([*papers, *self._own_systems]))
        usual = method_name(self._config)
        usual = usual if usual in names else names[len(_BASELINES)]
        self._against = self._options.against or usual
        if self._against not in names:
            raise UserError(f"--against={self._against}: the systems are {'; '.join(names)}")

    def run(self) -> dict[str, Any]:
        trained = []
        for system in self._systems:
            seed = self._settings(system)["seed"]
            log.info("== %s: %s, seed %s", system.experiment, system.name, seed)
            trained.append((system, self._train(system)))
        self._keep_rows_that_no_system_met([path for _, path in trained])

        results, texts = [], []
        for name, fitting in _BASELINES.items():
            outputs = [scoring.baseline_outputs(fitting(rows), rows) for rows in self._rows]
            scores = list(map(scoring.score, self._rows, outputs))
            results.append({"experiment": "transfer", "name": name, **self._named(scores)})
            texts.append([[output.text for output in system_outputs] for system_outputs in outputs])
        for system, path in trained:
            scores = self._score(path, system)
            texts.append([row_scores.pop("summaries") for row_scores in scores])
            results.append(
                {"experiment": system.experiment, "name": system.name, "model": str(path)}
                | self._settings(system)
                | {"kept_steps": _kept_steps(RunFolder(path))}
                | self._named(scores)
            )
        allowed = files.permissions_to_quote(self._read, self.folder)
        significance.keep_predictions(self.folder, results, texts, self._rows, allowed)
        summary = significance.over_seeds(results, texts, self._rows, self._against)
        settings = {"split": self._options.split, "against": self._against}
        return {"corpora": self._corpora, "systems": results, **settings, "summary": summary}

    def _settings(self, system: System) -> dict[str, Any]:
        settings = self._config.as_dict() | system.changes
        return {key: settings[key] for key in ("seed", "target_size")}

    def _scored_rows(self, role: str, corpus: Corpus, met: Seen) -> list[Row]:
        split = self._options.split
        if split != "test" and not corpus.has(split):
            raise UserError(f"--split={split}: {corpus.location} has no such split")
        met.rules_out_overlap(corpus)
        # Each system fills its own prompt from a row's cells.
        if role == "unseen" or corpus.has(split):
            rows = scoring.scorable_rows(corpus, split, cells=True)
        else:
            rows = rows_to_test(corpus, met) or list(corpus.pairs("train", cells=True))
        return scoring.unmet_rows(met, corpus.name, rows, split, _ADVICE)

    def _keep_rows_that_no_system_met(self, runs: list[Path]) -> None:
        met, split = functools.reduce(Seen.merged, map(seen.read, runs)), self._options.split
        self._corpora: list[dict[str, Any]] = []
        for index, (role, corpus) in enumerate(self._opened):
            rows = scoring.unmet_rows(met, corpus.name, self._rows[index], split, _ADVICE)
            self._rows[index], is_trained_on = rows, index < len(self._weights)
            size = (
                self._weights[index] if is_trained_on else scoring.training_size(corpus, len(rows))
            )
            self._corpora.append(
                {"name": corpus.name, "role": role, "count": len(rows), "weight": size}
            )

    def _named(self, scores: list[dict[str, Any]]) -> dict[str, Any]:
        return scoring.with_averages([c | s for c, s in zip(self._corpora, scores, strict=True)])

    def _train(self, system: System) -> Path:
        given = _reversed(self._given) if system.reverse else self._given
        changed = _changed(given, system.changes)
        if system.recipe == "own":
            return self._own(system, changed)
        if system.recipe == "joint":
            return self._run("joint", changed | {"method": "joint", "init_from": ""})
        if system.recipe == "in_domain":
            return self._in_domain(changed)

        changed |= {"init_from": self._base(given), "self_critic_steps": 0, "method": "transfer_rl"}
        if system.recipe == "source_only":
            untrained = {"transfer_steps": 0, "extend_vocab": 0}
            if not given.get("init_from") and self._config.schedule.coverage_steps != 0:
                seed = {"seed": self._config.run.seed}
                covered = self._run("source_only", _changed(changed, untrained | seed))
                changed["init_from"] = str(covered)
            # With no step to take, a run only fits the search to the target, as every other does.
            fitting = untrained | {"coverage_steps": 0, "source": ""}
            return self._run("source_fitted", _changed(changed, fitting))
        if system.recipe == "transfer_rl":
            return self._run("transfer_rl", changed)
        every = min(self._config.schedule.transfer_eval_every, _FINETUNE_EVAL_EVERY)
        changed |= {"method": "finetune", "transfer_eval_every": every}
        if not any(changed.get(f"{phase}_epochs") for phase in ("transfer", "coverage")):
            changed["source"] = ""  # it would only be validated on, which takes most of the time
        usual = self._config.optimizer.transfer_lr
        rates = (float(multiple) * usual for multiple in self._options.finetune_lrs)
        tried = [self._run("finetune", changed | {"transfer_lr": rate}) for rate in rates]
        return max(tried, key=lambda path: arrays.load_metadata(opening.locate(str(path)))["score"])

    def _base(self, given: dict[str, Any]) -> str:
        """Returns the model that is adapted: the one given, or else one that is
        pre-trained once.
        """
        no_adapting = dict.fromkeys(("transfer_steps", "coverage_steps", "extend_vocab"), 0)
        untrained = {"method": "transfer_rl", **no_adapting}
        return str(given.get("init_from") or self._run("pretrained", _changed(given, untrained)))

    def _own(self, system: System, changed: dict[str, Any]) -> Path:
        if start := system.changes.get("init_from"):  # another network has another recipe
            shared = (*own_systems.COMMON, "target_size", "prompt")
            data = {name: value for name, value in self._given.items() if name in shared}
            changed = inheritance.with_recipe(data | system.changes, opening.load_model(str(start)))
        elif changed.get("method") != "joint":
            early = {k: v for k, v in system.changes.items() if k in own_systems.OWN_PRETRAINING}
            base = self._base(_changed(self._given, early))
            changed |= {"init_from": base, "self_critic_steps": 0}
        # Two systems may differ only in a function, so they never share a run.
        return self._run(f"own_{significance.slug(system.name)}{self._code[system.name]}", changed)

    def _in_domain(self, given: dict[str, Any]) -> Path:
        """Trains from scratch on the very rows of the target that the other methods get."""
        config = TrainConfig.from_options(given)
        folder = self.folder / f"target_rows-{config.run.target_size}-{config.run.seed}"
        known = seen.read(config.run.init_from) if config.run.init_from else None
        corpora = RunCorpora(config, known)
        train, validation = corpora.training_rows("target"), corpora.validation_rows("target")
        splits = {"train": train, "validation": validation}
        allowed = files.permissions_to_quote(self._read, folder)
        for split, rows in splits.items():
            _write_rows(folder / f"{split}.jsonl", rows, allowed)
        extracts = self.folder / "extracts.jsonl"
        if config.schedule.extract_steps:  # less any that are held out
            articles = corpora.extract_articles() if config.run.extracts else None
            allowed &= files.permissions_to_quote(input_files(config).get("extracts", ()), folder)
            _write_rows(extracts, articles or corpora.training_rows("source"), allowed)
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
            "article_field": "",
            "extracts": (str(extracts),) if config.schedule.extract_steps else (),
            "patience": config.schedule.patience or 3,
        }
        if config.run.target_size:
            changes["eval_every"] = config.schedule.transfer_eval_every
        return self._run("in_domain", given | changes)

    def _run(self, recipe: str, given: dict[str, Any]) -> Path:
        """Runs with the same options and starting weights share a folder, and are trained once."""
        if given.get("init_from"):  # they are for the runs that start from nothing
            given = {name: value for name, value in given.items() if name != "extracts"}
        # What a starting model has settled is the same for every run, unless it is given.
        inherited = {*ModelOptions.names(), *DecodeOptions.names()} - given.keys()
        ignored = {"run_dir", *self._config.operation.names(), *inherited}

        def settings(config: TrainConfig) -> dict[str, Any]:
            every = config.as_dict().items()
            return {k: v for k, v in every if k not in ignored and (v or k != "max_chars")}

        config = TrainConfig.from_options(hooks.taken_from(given)[0])
        wanted, start = settings(config), _fingerprint(config.run.init_from)
        begun = (record.parent for record in sorted(self.folder.glob(f"{recipe}-*/run.json")))
        same = (
            path
            for path in begun
            if settings(RunFolder(path).config_for({})) == wanted
            and (not start or _fingerprint(str(RunFolder(path).best(INITIAL))) == start)
        )
        # TensorBoard lists the folders, so each says how it differs from the common options.
        common = self._config.as_dict() | {"seed": None}
        shown = [f"{k}={wanted[k]}" for k in _SHOWN_IN_NAMES if wanted[k] != common[k]]
        name = f"{recipe}-{','.join(shown)}-{_digest([wanted, start])[:6]}"
        folder = next(same, self.folder / name)
        run.train(given | {"run_dir": str(folder)}, self._traces, export=False, takes_recipe=False)
        return folder

    def _score(self, path: Path, system: System) -> list[dict[str, Any]]:
        model = opening.load_model(str(path))
        roles = list(_ROLES[::-1] if system.reverse else self._roles)
        roles += [self._options.unseen_style] * len(self._options.unseen)
        scores = []
        for role, rows in zip(roles, self._rows, strict=True):
            style = self._config.run.style_name(role)
            style = style if style in model.styles else "source"
            rows = [with_own_prompt(row, model.styles[style].reading.prompt) for row in rows]
            texts = [(row.article, row.references, row.prompt) for row in rows]
            key = _digest([model.fingerprint(), style, texts])
            kept = self.folder / "scores" / f"{key}.json"
            if not (kept.is_file() and "summaries" in files.read_json(kept)):
                outputs = scoring.model_outputs(self._traces.summarizers.get(model), rows, style)
                record = {"style": style, "summaries": [output.text for output in outputs]}
                allowed = files.permissions_to_quote(self._read, kept)
                files.write_json(kept, record | scoring.score(rows, outputs), allowed)
            style_settings = model.styles[style]
            search = {
                "long_documents": style_settings.reading.strategy,
                "length_penalty": style_settings.generation.length_penalty,
            }
            search |= {"beam_size": model.decode.beam_size}
            search |= {
                "min_length": style_settings.generation.min_length,
                "max_length": style_settings.generation.max_length,
            }
            scores.append(files.read_json(kept) | search)
        return scores


def _fingerprint(model: str) -> str:
    return model and opening.load_model(model).fingerprint()


def _kept_steps(folder: RunFolder) -> dict[str, int]:
    """Returns the step that validation chose in each of the run's phases."""
    paths = {phase: folder.best(phase) for phase in PHASES}
    return {phase: arrays.load_metadata(p)["step"] for phase, p in paths.items() if p.is_file()}


def _write_rows(path: Path, rows: Iterable[Row], allowed: int) -> None:
    with files.replacing(path, allowed) as file:
        for row in rows:
            record = {"id": row.id, "article": row.article, "references": row.references}
            file.write(json.dumps({**record, "summary": row.summary}).encode() + b"\n")


def _reversed(given: Mapping[str, Any]) -> dict[str, Any]:
    """Swaps the corpora: the target becomes the source, and is pre-trained on in full."""
    endings = ("", *(f"_{name}" for name in PER_CORPUS))
    pairs = (_ROLES, _ROLES[::-1])
    swapped = {a + rest: given.get(b + rest, "") for a, b in pairs for rest in endings}
    return {**given, **swapped, "init_from": ""}


def _changed(given: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(given)
    for name, value in changes.items():
        flagfiles.give(result, name, value)
    return result


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]
