"""How well checkers agree with people's verdicts, beside simpler signs and an NLI model.

python -m benchmarks.support CORPUS FOLDER [--checkers=A,B] [--split=test] [--rows=60] [--fit]

CORPUS has the fields `set` and `supported`. A fixed draw of each set is scored, half of it true.
`nli` among the checkers is facebook/bart-large-mnli on the same evidence. What each network
answered is kept in FOLDER. `--fit` prints the weights that network_checker.py should have.
"""

import argparse
import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from benchmarks import peers
from tfsumm import files, runtime

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfsumm.checking import evidence, network_checker, opening  # noqa: E402
from tfsumm.data.corpus import Corpus  # noqa: E402
from tfsumm.data.rows import Row, article_hash  # noqa: E402
from tfsumm.evaluation import agreement  # noqa: E402
from tfsumm.options.checking import USUAL_THRESHOLD  # noqa: E402
from tfsumm.options.reading import ReadOptions  # noqa: E402


class Sample:
    def __init__(self, corpus: str, split: str, count: int) -> None:
        every = Corpus(corpus, ReadOptions()).rows(split, cells=True)
        groups: dict[tuple[str, Any], list[Row]] = {}
        for row in sorted(every, key=lambda row: article_hash(str(row.id))):
            groups.setdefault((dict(row.cells)["set"], row.supported), []).append(row)
        drawn = [(name, row) for (name, _), own in groups.items() for row in own[: count // 2]]
        self.sets = np.array([name for name, _ in drawn])
        self.truth = np.array([row.supported for _, row in drawn])
        texts = zip(*((row.article, row.summary or row.rejected) for _, row in drawn), strict=True)
        found = evidence.finder()(*map(tf.constant, texts))
        self.cases = evidence.Cases(*(part.numpy() for part in found))

    def weakest(self, by_claim: np.ndarray) -> np.ndarray:
        found = np.full(len(self.truth), np.inf)
        np.minimum.at(found, self.cases.owners, by_claim)
        return found

    def scores(self, by_claim: np.ndarray, threshold: float) -> dict[str, Any]:
        values = self.weakest(by_claim)
        sets = {name: self.sets == name for name in sorted(set(self.sets))}
        aucs = {name: agreement.auc(values[own], self.truth[own]) for name, own in sets.items()}
        accuracies = [
            agreement.balanced_accuracy(values[own] >= threshold, self.truth[own])
            for own in sets.values()
        ]
        means = {"auc": np.mean(list(aucs.values())), "balanced_accuracy": np.mean(accuracies)}
        return {name: round(float(value), 3) for name, value in (means | aucs).items()}


def answers(name: str, cases: evidence.Cases, folder: Path) -> tuple[np.ndarray, float]:
    """Each claim's log-odds, and the mean seconds that one took."""
    path = folder / f"{hashlib.sha256(name.encode()).hexdigest()[:10]}.json"
    known = files.read_json(path) if path.is_file() else {}
    questions = [each.decode() for each in cases.questions]
    if new := [n for n, each in enumerate(questions) if each not in known]:
        if name == "nli":
            pairs = [(cases.evidence[n].decode(), cases.claims[n].decode()) for n in new]
            files.write_json(folder / "pairs.json", pairs)
            judge = Path(__file__).with_name("judge.py")
            done = peers.run(judge, folder / "pairs.json", log=folder / "nli.log")
            log_odds, seconds = json.loads(done.output), done.seconds
        else:
            opened, began = opening.open_checker(name), time.perf_counter()
            assert isinstance(opened, network_checker.NetworkChecker)
            log_odds = opened.log_odds(tf.constant(cases.questions[new])).numpy().tolist()
            seconds = time.perf_counter() - began
        known |= {questions[n]: (v, seconds / len(new)) for n, v in zip(new, log_odds, strict=True)}
        files.write_json(path, known)
    values, times = np.array([known[each] for each in questions]).T
    return values, float(times.mean())


def fit(sample: Sample, by_checker: list[np.ndarray]) -> list[float]:
    """Logistic regression in which a summary is as weak as its weakest claim."""

    def loss(weights: np.ndarray) -> float:
        from_overlap = sample.cases.overlap @ weights[1:-1] + weights[-1]
        odds = np.array([sample.weakest(weights[0] * each + from_overlap) for each in by_checker])
        return (
            np.logaddexp(0, np.where(sample.truth, -odds, odds)).mean() + 1e-3 * weights @ weights
        )

    return scipy.optimize.minimize(loss, [1, 0, 0, 0]).x.round(2).tolist()


def main(options: argparse.Namespace) -> None:
    sample, by_checker = Sample(options.corpus, options.split, options.rows), []
    overlap = sample.cases.overlap
    results = {
        "bigrams in the article": sample.scores(overlap[:, 0], 0.5),
        "unsupported": sample.scores(1 - overlap[:, 1], 0.5),
    }
    for name in options.checkers.split(","):
        log_odds, seconds = answers(name, sample.cases, options.folder)
        results[f"{name} alone"] = sample.scores(log_odds, 0) | {"seconds": round(seconds, 2)}
        mixed = network_checker.support_of(tf.constant(log_odds, tf.float32), sample.cases)
        results[name] = sample.scores(
            mixed.numpy() * ~sample.cases.has_wrong_amount, USUAL_THRESHOLD
        )
        if name != "nli":
            by_checker.append(log_odds)
    for name, scores in results.items():
        print(json.dumps({"system": name, "rows": len(sample.truth), **scores}))
    if options.fit:
        print("network, pairs, unsupported, bias:", fit(sample, by_checker))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkers", default="hf:google/flan-t5-base,default,nli")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=60, help="of each set")
    parser.add_argument("--fit", action="store_true")
    main(parser.parse_args())
