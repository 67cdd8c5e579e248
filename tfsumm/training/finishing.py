"""Makes the model that a run ends with from the best one of its last phase."""

import dataclasses
import datetime
import logging
from dataclasses import dataclass
from typing import Any

from tfsumm import files
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.evaluation.scoring import selection_score, validate
from tfsumm.options.training import RunOptions
from tfsumm.storage import arrays, trained
from tfsumm.storage.run_folder import FINAL, INITIAL, RunFolder
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.setup.preparation import Prepared
from tfsumm.training.setup.style_fitting import StyleFitter

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finisher:
    folder: RunFolder
    fitter: StyleFitter

    def final(self, phases: list[str]) -> TrainedModel:
        """Builds the final model once, and keeps it.

        With no phases, only the search is fitted to the target.
        """
        if self.folder.best(FINAL).is_file():
            return trained.load_best(self.folder.best(FINAL))
        run, prepared = self.fitter.config.run, self.fitter.prepared
        model = prepared.start
        metadata: dict[str, Any] = {"step": 0}
        if phases:
            path = self.folder.best(phases[-1])
            model, metadata = trained.load_best(path), arrays.load_metadata(path)
        rouge = dict(metadata.get("rouge", {}))
        for role in self.adapted_roles(model):
            model, measures = self.fitter.fit(model, role, run.style_name(role))
            if role == "target" and (before := self._better_before(measures)):
                model, measures = before
            else:
                entry = _history_entry(run, prepared, role, measures, phases)
                if field := self.fitter.config.read_options(role).article_field:
                    entry["article_field"] = field
                model = dataclasses.replace(model, history=(*model.history, entry))
            rouge[role] = selection_score(measures)
        trained.save_best(self.folder.best(FINAL), model, **metadata | {"rouge": rouge})
        return model

    def adapted_roles(self, model: TrainedModel) -> list[str]:
        """Lists the roles whose styles this run fits.

        A source style that a transfer inherited stays as it was.
        """
        run, prepared = self.fitter.config.run, self.fitter.prepared
        roles = [role for role in ("source", "target") if role in prepared.examples]
        if run.source and run.init_from and run.target:
            parent = trained.load_best(self.folder.best(INITIAL))
            if parent.styles.get("source") == prepared.start.styles["source"]:
                roles.remove("source")
        return [role for role in roles if run.style_name(role) in model.styles]

    def _better_before(self, now: dict[str, float]) -> tuple[TrainedModel, dict[str, float]] | None:
        """Returns the starting model and its scores, if it had the target's style and validates
        better.
        """
        run, prepared = self.fitter.config.run, self.fitter.prepared
        config = self.fitter.config
        # A run that was after something else than ROUGE is not undone for losing some.
        if (
            not run.init_from
            or config.objective.text_rewards
            or config.schedule.select_by == "last"
        ):
            return None
        parent = trained.load_best(self.folder.best(INITIAL))
        if run.target_style not in parent.styles:
            return None
        trained_as = prepared.start.styles[run.target_style]
        if parent.styles[run.target_style].reading.prompt != trained_as.reading.prompt:
            return None  # it never learned to answer these rows' prompts
        limit = {"max_chars": trained_as.generation.max_chars}
        styles = parent.styles | {run.target_style: parent.styles[run.target_style].limited(limit)}
        parent = dataclasses.replace(parent, styles=styles)
        summarizer, rows = self.fitter.pool.get(parent), prepared.validation["target"]
        before = validate(summarizer, rows, run.target_style).measures
        old, new = (selection_score(evaluation) for evaluation in (before, now))
        if old <= new:
            return None
        message = "warning: keeping the model of --init_from: its mean ROUGE is %.1f, against %.1f"
        log.warning(message, old, new)
        return parent, before


def _history_entry(
    run: RunOptions, prepared: Prepared, role: str, measures: dict[str, float], phases: list[str]
) -> dict[str, Any]:
    """Builds the model's record of this run.

    It goes into exports, so it has no path and no user's text.
    """
    method = run.method if role == "target" or run.method == "joint" else "pretrain"
    entry = {
        "style": run.style_name(role),
        "corpus": files.public_name(getattr(run, role)),
        "rows": row_count(prepared, role, run),
        "date": datetime.date.today().isoformat(),
        "method": method if phases else "search settings alone",
        "started_from": files.public_name(run.init_from) or None,
        "validation_rows": len(prepared.validation[role]),
        "validation": {kind: round(measures[kind], 2) for kind in REPORTED},
    }
    if role == "target" and "distill" in phases:
        pseudo_labelled = row_count(prepared, "taught", run)
        entry |= {"teacher": files.public_name(run.teacher), "taught_rows": pseudo_labelled}
    return entry


def row_count(prepared: Prepared, role: str, run: RunOptions) -> int:
    """Counts the pairs that were trained on. By passages, each pair is many examples."""
    examples, style = prepared.examples[role], prepared.start.styles[run.style_name(role)]
    return len(set(examples.hashes().tolist())) if style.reading.by_passages else len(examples)
