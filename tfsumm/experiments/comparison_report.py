"""Writes a comparison as JSON, Markdown and one HTML page with plots."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from tfsumm import files
from tfsumm.evaluation import pages
from tfsumm.evaluation.metrics import REPORTED
from tfsumm.evaluation.tables import Section, rouge_triple
from tfsumm.experiments import paper_tables

Runs = list[dict[str, Any]]  # one system, a run for each seed

_TITLES = {
    "transfer": "Transfer methods",
    "own": "Your systems",
    "scratch": "Training from scratch",
    "zeta": "The cap on zeta",
    "coverage": "Coverage",
    "reverse": "The reverse direction: pre-trained on the target",
}
REPORTS = ("results.json", "results.md", "results.csv", "results.tex", "report.html")


def write_reports(results: dict[str, Any], folder: Path) -> str:
    """Writes the `REPORTS`, and returns the Markdown."""
    with matplotlib.rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        sections = list(_sections(results))
    markdown = "\n".join(section.as_markdown() for section in sections)
    files.write_json(folder / "results.json", results)
    files.write_text(folder / "results.md", markdown)
    paper_tables.write_csv(folder / "results.csv", results["summary"])
    summary, against, split = results["summary"], results["against"], results["split"]
    paper_tables.write_latex(folder / "results.tex", summary, against, split)
    title = "tfsumm: " + " to ".join(c["name"] for c in results["corpora"] if c["role"] != "unseen")
    pages.write_page(folder / "report.html", "tables.html", title=title, sections=sections)
    return markdown


def _grouped(results: dict[str, Any], *experiments: str) -> dict[str, Runs]:
    groups: dict[str, Runs] = {}
    for system in results["systems"]:
        if system["experiment"] in experiments:
            groups.setdefault(system["name"], []).append(system)
    return groups


def _values(runs: Runs, corpus: int, key: str) -> list[Any]:
    return [run["corpora"][corpus][key] for run in runs]


def _triple(scores: list[dict[str, Any]]) -> str:
    return rouge_triple({kind: np.mean([score[kind] for score in scores]) for kind in REPORTED})


def _interval(runs: Runs, corpus: int) -> np.ndarray:
    return np.mean(
        [seed_intervals["rouge1"] for seed_intervals in _values(runs, corpus, "intervals")], axis=0
    )


def _sections(results: dict[str, Any]) -> Iterator[Section]:
    names = [f"{corpus['name']} ({corpus['role']})" for corpus in results["corpora"]]
    indices, target = range(len(names)), [c["role"] for c in results["corpora"]].index("target")
    split = results["split"]
    for experiment, title in _TITLES.items():
        if groups := _grouped(results, experiment):
            rows = [
                [name]
                + [_triple([run["corpora"][i] for run in runs]) for i in indices]
                + [_triple([run[key] for run in runs]) for key in ("average", "weighted_average")]
                for name, runs in groups.items()
            ]
            note = f"ROUGE-1 / 2 / Lsum on {split} splits; the mean, where there are several seeds."
            plot = _trade_off_plot(groups, names) if experiment == "transfer" and target else ""
            yield Section(title, note, ["", *names, "average", "weighted average"], rows, plot)

    rows = [
        [paper_tables.label(line), f"{line['corpus']} ({line['role']})", *_tested(line)]
        for line in results["summary"]
    ]
    note = f"ROUGE-1 over the seeds, and a paired test over rows against {results['against']}."
    header = ["", "corpus", "mean", "SD", "difference", "95% interval", "p"]
    yield Section("Paired tests", note, header, rows)

    groups = _grouped(results, "transfer", "own", "scratch", "zeta", "coverage")
    rows = [[name, *(_spread(runs, i) for i in indices)] for name, runs in groups.items()]
    note = f"The 95% bootstrap interval of ROUGE-1 over {split} rows, then each seed's figure."
    yield Section("Intervals and seeds", note, ["", *names], rows)

    rows = [
        [name, *map("; ".join, zip(*(_settings(run, target) for run in runs), strict=True))]
        for name, runs in groups.items()
        if "kept_steps" in runs[0]
    ]
    note = (
        "What validation chose, for each seed. Every system's search is fitted to the target in "
        "the same way. Where step 0 was kept, that phase changed no weight."
    )
    header = ["", "kept step", "long documents", "length penalty"]
    yield Section("Kept steps and search settings", note, header, rows)

    measures = {"rouge2_recall": "ROUGE-2 recall", "rougeL_recall": "ROUGE-L recall"}
    measures |= {"bleu2": "BLEU-2"}
    measures |= {"length": "words", "length_ratio": "over the references'"}
    measures |= {"cut_share": "share cut off"}
    rows = [
        [name, *(_mean(_values(runs, target, key)) for key in measures)]
        for name, runs in groups.items()
    ]
    note = "Hua and Wang's measures, and the form of the text."
    yield Section("On the target", note, ["", *measures.values()], rows)

    if groups := _grouped(results, "curve"):
        sizes = [run["target_size"] for run in next(iter(groups.values()))]
        rows = [
            [name, *(f"{v:.1f}" for v in _values(runs, target, "rouge1"))]
            for name, runs in groups.items()
        ]
        note = "Target ROUGE-1 by the number of target training rows."
        plot = _curve_plot(groups, sizes, target)
        yield Section("Learning curve", note, ["", *map(str, sizes)], rows, plot)


def _tested(line: dict[str, Any]) -> list[str]:
    endings = ("", "_sd", "_difference", "_low", "_high")
    mean, spread, gap, low, high = (_mean([line[f"rouge1{key}"]]) for key in endings)
    return [mean, spread, gap, gap and f"{low} to {high}", gap and f"{line['rouge1_p']:.4f}"]


def _settings(run: dict[str, Any], target: int) -> tuple[str, str, str]:
    steps = ", ".join(f"{phase} {step}" for phase, step in run["kept_steps"].items())
    search = run["corpora"][target]
    return steps or "not trained", search["long_documents"], f"{search['length_penalty']:.1f}"


def _mean(values: list[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f"{np.mean(known):.2f}" if known else ""


def _spread(runs: Runs, corpus: int) -> str:
    text = "{:.1f} to {:.1f}".format(*_interval(runs, corpus))
    seeds = ", ".join(f"{value:.1f}" for value in _values(runs, corpus, "rouge1"))
    return f"{text} ({seeds})" if len(runs) > 1 else text


def _trade_off_plot(groups: dict[str, Runs], names: list[str]) -> str:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, runs in groups.items():
        x, y = (np.mean(_values(runs, corpus, "rouge1")) for corpus in (0, 1))
        x_error, y_error = (np.abs(_interval(runs, i) - at)[:, None] for i, at in ((0, x), (1, y)))
        axes.errorbar(x, y, xerr=x_error, yerr=y_error, fmt="o", label=name)
    axes.set(xlabel=f"ROUGE-1 on {names[0]}", ylabel=f"ROUGE-1 on {names[1]}")
    return _encoded(figure)


def _curve_plot(groups: dict[str, Runs], sizes: list[int], target: int) -> str:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, runs in groups.items():
        axes.plot(sizes, _values(runs, target, "rouge1"), marker="o", label=name)
        bounds = np.transpose([_interval([run], target) for run in runs])
        axes.fill_between(sizes, *bounds, alpha=0.15)
    axes.set(xscale="log", xlabel="target training rows", ylabel="target ROUGE-1")
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.minorticks_off()
    return _encoded(figure)


def _encoded(figure: Figure) -> str:
    figure.legend(loc="outside right upper", frameon=False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg")
    return base64.b64encode(buffer.getvalue()).decode()
