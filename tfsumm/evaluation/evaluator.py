"""What `evaluate` does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.config import ReadOptions
from tfsumm.data.corpus import Corpus
from tfsumm.evaluation import review, scoring
from tfsumm.evaluation.settings import EvaluateOptions
from tfsumm.storage import seen
from tfsumm.storage.opening import load_model, model_files


def evaluate(given: Mapping[str, Any]) -> dict[str, Any]:
    options, read = EvaluateOptions.pick(given), ReadOptions.pick(given)
    corpora = [Corpus(spec, read) for spec in options.data]
    page = Path(options.report).expanduser()
    if options.report:
        predictions = Corpus(options.predictions, read).paths() if options.predictions else []
        reads = [
            *predictions,
            *model_files(options.model),
            *(p for c in corpora for p in c.paths()),
        ]
        files.refuse_overwriting("report", page, reads)
    rows_by_corpus = [scoring.scorable_rows(corpus, options.split) for corpus in corpora]
    styles: list[Any] = [None] * len(corpora)
    if options.model:
        from tfsumm.decoding.summarizer import Summarizer

        trained = load_model(options.model).with_overrides(given)
        named = options.style or ("",)
        styles = [trained.style_named(named[index % len(named)]) for index in range(len(corpora))]
        summarizer, trained_on = Summarizer(trained), seen.read(options.model)
    if options.predictions:
        predicted = iter(
            scoring.predicted_outputs(options.predictions, corpora, options.split, read)
        )

    results, reviewed = [], []
    for corpus, rows, style in zip(corpora, rows_by_corpus, styles, strict=True):
        beside = {}
        if options.model:
            if options.split != "train":
                advice = "score other rows, or pass --split=train to score these as training rows"
                rows = seen.unseen(trained_on, corpus.name, rows, advice)
            outputs = scoring.model_outputs(summarizer, rows, style)
            beside = {"lead": scoring.lead_scores(rows)}
        elif options.predictions:
            outputs = next(predicted)
        else:
            outputs = scoring.baseline_outputs(options.baseline, rows)
        weight = scoring.training_size(corpus, len(rows))
        scores = scoring.score(rows, outputs)
        results.append({"name": corpus.name, "style": style, "weight": weight, **scores, **beside})
        reviewed.append(review.Reviewed(results[-1], rows, outputs))
    if options.report:
        review.write(page, reviewed)
    return scoring.with_averages(results)
