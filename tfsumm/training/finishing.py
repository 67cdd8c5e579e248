"""What follows the last phase: each style's last settings, the model's history, the export."""

import dataclasses
import datetime
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm.decoding import risk
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.evaluation import metrics, scoring
from tfsumm.serving.exporter import export
from tfsumm.storage import arrays, opening, seen, trained
from tfsumm.storage.run_folder import RunFolder
from tfsumm.storage.trained import TrainedModel
from tfsumm.train_config import TrainConfig
from tfsumm.training import validation
from tfsumm.training.phases import Phase
from tfsumm.training.preparation import Prepared
from tfsumm.training.selection import KINDS, selection_score

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finisher:
    config: TrainConfig
    folder: RunFolder
    prepared: Prepared
    pool: SummarizerPool

    def final(self, phases: list[str]) -> TrainedModel:
        """The model that the run ends with. It is settled once, and kept."""
        if not phases:
            return self.tuned(opening.INITIAL)
        if self.folder.best(opening.FINAL).is_file():
            return trained.load_best(self.folder.best(opening.FINAL))
        model = self.tuned(phases[-1])
        facts = self._facts(phases[-1])
        for role in self._adapted_roles(model):
            model, measures = self._settled(model, role)
            if role == "target" and (before := self._better_before(measures)):
                model, measures = before
            else:
                entry = self._history_entry(role, measures, phases)
                model = dataclasses.replace(model, history=(*model.history, entry))
            facts["rouge"] = {**facts.get("rouge", {}), role: selection_score(measures, "rouge")}
        trained.save_best(self.folder.best(opening.FINAL), model, **facts)
        return model

    def _settled(self, model: TrainedModel, role: str) -> tuple[TrainedModel, dict[str, float]]:
        """`model` with a style's reading and its risk chosen on validation, and its scores."""
        name, rows = self.config.run.style_name(role), self.prepared.validation[role]
        ways = [model.styles[name]]
        if ways[0].selects and self.config.limits.long_documents == "auto":
            ways.insert(0, dataclasses.replace(ways[0], selects=False))
        results = [validation.validate(self.pool.get(model), rows, name, way) for way in ways]
        scores = [selection_score(result.measures, "rouge") for result in results]
        if len(ways) > 1:
            message = "%s style: mean ROUGE is %.1f reading the start, and %.1f the best sentences"
            log.info(message, name, *scores)
        best = scores.index(max(scores))
        summaries = results[best].summaries
        rouge = metrics.rouge_by_row(rows, [each.text for each in summaries], ["rougeL"])["rougeL"]
        style = dataclasses.replace(ways[best], risk=risk.fit([s.signs for s in summaries], rouge))
        settled = dataclasses.replace(model, styles=model.styles | {name: style})
        return settled, results[best].measures

    def _better_before(self, now: dict[str, float]) -> tuple[TrainedModel, dict[str, float]] | None:
        """The starting model and its scores, if it had the target's style and validates better."""
        run, path = self.config.run, self.folder.best(opening.INITIAL)
        if not run.init_from or run.decoder_layers:
            return None
        parent = trained.load_best(path)
        if run.target_style not in parent.styles:
            return None
        limit = {"max_chars": self.prepared.start.styles[run.target_style].max_chars}
        styles = parent.styles | {run.target_style: parent.styles[run.target_style].limited(limit)}
        parent = dataclasses.replace(parent, styles=styles)
        rows = self.prepared.validation["target"]
        before = validation.validate(self.pool.get(parent), rows, run.target_style).measures
        old, new = (selection_score(each, "rouge") for each in (before, now))
        if old <= new:
            return None
        message = "warning: keeping the model of --init_from: its mean ROUGE is %.1f, against %.1f"
        log.warning(message, old, new)
        return parent, before

    def _history_entry(
        self, role: str, measures: dict[str, float], phases: list[str]
    ) -> dict[str, Any]:
        """It goes into exports, so it has no path and no text of the user's."""
        run, examples = self.config.run, self.prepared.examples
        entry = {
            "style": run.style_name(role),
            "corpus": _last_name(getattr(run, role)),
            "rows": len(examples[role]),
            "date": datetime.date.today().isoformat(),
            "method": run.method if role == "target" or run.method == "joint" else "pretrain",
            "started_from": _last_name(run.init_from) or None,
            "validation_rows": len(self.prepared.validation[role]),
            "validation": {kind: round(measures[kind], 2) for kind in KINDS},
        }
        if role == "target" and "distill" in phases:
            entry |= {"teacher": _last_name(run.teacher), "taught_rows": len(examples["taught"])}
        return entry

    def tuned(self, phase: str) -> TrainedModel:
        """The phase's best model, with length settings chosen on validation and stored with it."""
        model, facts = trained.load_best(self.folder.best(phase)), self._facts(phase)
        if facts.get("tuned") or not self.config.schedule.tune_lengths:
            return model
        styles = dict(model.styles)
        for role in self._adapted_roles(model):
            name, rows = self.config.run.style_name(role), self.prepared.validation[role]
            lengths = self.prepared.examples[role].index["summary"]
            untuned = dataclasses.replace(
                styles[name],
                min_length=self.config.decode.min_dec_steps,
                length_penalty=self.config.decode.length_penalty,
            )
            style, rouge = validation.tune_lengths(
                self.pool.get(model), rows, name, untuned, lengths, bool(model.pretrained)
            )
            styles[name], facts["rouge"] = style, {**facts.get("rouge", {}), role: rouge}
            log.info(
                "%s model, %s style: at least %d tokens, length penalty %.1f",
                *(phase, name, style.min_length, style.length_penalty),
            )
        model = dataclasses.replace(model, styles=styles)
        trained.save_best(self.folder.best(phase), model, **facts, tuned=True)
        return model

    def warn_of_poor_results(self, phases: list[Phase]) -> None:
        """Says if the target was not learned, or if the model loses to the lead baseline."""
        adapting = [self._facts(p.name) for p in phases if "target" in p.judged_on]
        if adapting and not any(facts["step"] for facts in adapting):
            log.warning(
                "warning: the target style is the starting model, unchanged: no later checkpoint "
                "validated better%s. Try more --transfer_steps or another --transfer_lr",
                " and kept the source within --source_tolerance" * phases[-1].interleaves,
            )
        for role, ours in self._facts(opening.FINAL).get("rouge", {}).items():
            lead = scoring.lead_scores(self.prepared.validation[role])
            theirs = selection_score(lead, "rouge")
            shown = f"on the {role}'s validation rows, mean ROUGE is {ours:.1f}"
            against = f"{theirs:.1f} for the first sentences ({lead['baseline']})"
            if ours < theirs and role != "extract":
                log.warning("warning: the model loses to a baseline: %s, and %s", shown, against)
            else:
                log.info("In the end, %s, and %s", shown, against)

    def _facts(self, phase: str) -> dict[str, Any]:
        return arrays.load(self.folder.best(phase))[1]

    def _adapted_roles(self, model: TrainedModel) -> list[str]:
        """A source style that a transfer took over from its starting model stays as it was."""
        run = self.config.run
        roles = [r for r in ("source", "target") if r in self.prepared.examples]
        if run.source and run.init_from and run.target:
            parent = trained.load_best(self.folder.best(opening.INITIAL))
            if parent.styles.get("source") == self.prepared.start.styles["source"]:
                roles.remove("source")
        return [role for role in roles if run.style_name(role) in model.styles]

    def export(self, model: TrainedModel) -> Path:
        """Exports `model`, unless the run's newest export already holds it."""
        exports = self.folder.path / "export"
        if versions := opening.export_versions(exports):
            newest = versions[max(versions)]
            card = newest / opening.EXPORT_CARD
            if (
                card.is_file()
                and opening.read_versioned(card)["fingerprint"] == model.fingerprint()
            ):
                return newest
        return export(self.pool.get(model, exact=True), exports, seen.read(self.folder.path))


def _last_name(spec: str) -> str:
    is_named = spec.startswith(("hf:", "tfds:", "demo:"))
    return spec if is_named or not spec else Path(spec).expanduser().resolve().name
