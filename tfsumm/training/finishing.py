"""What follows the last phase: length settings, the export, and a table of results."""

import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfsumm.config import TrainConfig
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.evaluation import baselines, metrics, scoring, tables
from tfsumm.serving.exporter import export
from tfsumm.storage import arrays, opening, seen, trained
from tfsumm.storage.run_folder import RunFolder
from tfsumm.storage.trained import TrainedModel
from tfsumm.training import validation
from tfsumm.training.corpora import open_corpus
from tfsumm.training.phases import Phase
from tfsumm.training.preparation import Prepared
from tfsumm.training.selection import selection_score

log = logging.getLogger(__name__)

_SAMPLES = 3


@dataclass(frozen=True)
class Finisher:
    config: TrainConfig
    folder: RunFolder
    prepared: Prepared
    pool: SummarizerPool

    def tuned(self, phase: str) -> TrainedModel:
        """The phase's best model, with length settings chosen on validation and stored with it."""
        model, facts = trained.load_best(self.folder.best(phase)), self._facts(phase)
        if facts.get("tuned") or not self.config.schedule.tune_lengths:
            return model
        styles = dict(model.styles)
        for name in filter(self._needs_tuning, model.styles):
            rows = self.prepared.validation[name]
            lengths = self.prepared.examples[name].index["summary"]
            untuned = dataclasses.replace(
                styles[name],
                min_length=self.config.decode.min_dec_steps,
                length_penalty=self.config.decode.length_penalty,
            )
            style, rouge = validation.tune_lengths(
                self.pool.get(model), rows, name, untuned, lengths
            )
            styles[name], facts["rouge"] = style, {**facts.get("rouge", {}), name: rouge}
            log.info(
                "%s model, %s style: at least %d tokens, length penalty %.1f",
                phase,
                name,
                style.min_length,
                style.length_penalty,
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
        for role, ours in self._facts(phases[-1].name).get("rouge", {}).items():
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

    def _needs_tuning(self, style: str) -> bool:
        """A source style that a transfer took over from its starting model stays as it was."""
        if style == "source" and self.config.run.init_from and self.config.run.target:
            parent = trained.load_best(self.folder.best(opening.INITIAL))
            if parent.styles["source"] == self.prepared.start.styles["source"]:
                return False
        return style in self.prepared.examples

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

    def report(self, models: dict[str, TrainedModel]) -> str:
        """Sample summaries by the last of `models`, and ROUGE of each beside the lead baseline."""
        split = self.config.run.report_split
        roles = [role for role in ("source", "target") if role in self.prepared.examples]
        names = [Path(getattr(self.config.run, role)).name for role in roles]
        scores: dict[str, list[str]] = {name: [] for name in ("lead", *models)}
        lines = []
        for role, name in zip(roles, names, strict=True):
            rows = self.prepared.validation[role]
            if split == "test":
                rows = scoring.scorable_rows(open_corpus(self.config, role), split)
                was_seen = seen.among(seen.read(self.folder.path), rows)
                rows = [row for row, was in zip(rows, was_seen, strict=True) if not was]
            if not rows:  # the model that the run started from was trained on them all
                for cells in scores.values():
                    cells.append("trained on")
                continue
            outputs = {"lead": scoring.baseline_outputs(baselines.fitting_lead(rows), rows)}
            for system, model in models.items():
                style = role if role in model.styles and system != "source only" else "source"
                outputs[system] = scoring.model_outputs(self.pool.get(model), rows, style)
            for system, found in outputs.items():
                by_row = metrics.rouge_by_row(rows, [output.text for output in found])
                scores[system].append(tables.rouge_triple({k: v.mean() for k, v in by_row.items()}))
            lines += _samples(name, rows, outputs)
        header = [
            f"ROUGE-1 / 2 / Lsum, {split}",
            *(f"{r}: {n}" for r, n in zip(roles, names, strict=True)),
        ]
        return "\n".join([*lines, tables.table(header, [[k, *v] for k, v in scores.items()])])


def _samples(name: str, rows: list[Row], outputs: dict[str, list[metrics.Output]]) -> list[str]:
    lines = []
    for index in range(0, len(rows), -(-len(rows) // _SAMPLES)):
        texts = {"article": rows[index].article[:150] + " ...", "reference": rows[index].summary}
        texts |= {
            system: found[index].text for system, found in outputs.items() if system != "lead"
        }
        lines += [f"{name}, id {rows[index].id}"]
        lines += [f"  {label + ':':13}{' '.join(text.split())}" for label, text in texts.items()]
        lines.append("")
    return lines
