"""How well `risk` finds the worst summaries, and a limit in characters beside cutting afterwards.

python -m benchmarks.checking MODEL CORPUS [--max_chars=N] [--split=test] [--rows=N]
"""

import argparse
import json
from typing import Any

import numpy as np

from tfsumm import api, runtime
from tfsumm.data.corpus import Corpus, draw
from tfsumm.evaluation import metrics, tables
from tfsumm.options.reading import ReadOptions


def auc(values: list[Any], is_worst: np.ndarray) -> float:
    """The chance that one of the worst has a higher value than one of the others."""
    worst, others = np.array(values)[is_worst, None], np.array(values)[~is_worst]
    return float((worst > others).mean() + (worst == others).mean() / 2)


def whole_words(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit + 1].rsplit(None, 1)[0][:limit]


def main(options: argparse.Namespace) -> dict[str, Any]:
    rows = draw(Corpus(options.corpus, ReadOptions()).pairs(options.split), options.rows, 0)
    articles, limit = [row.article for row in rows], options.max_chars
    free = api.load(options.model).summarize(articles)
    texts = {"free": [each.text for each in free]}
    rouge_l = metrics.rouge_by_row(rows, texts["free"], ["rougeL"])["rougeL"]
    is_worst = rouge_l <= np.quantile(rouge_l, 0.2)
    results: dict[str, Any] = {
        "rows": len(rows),
        "auc_risk": auc([each.risk for each in free], is_worst),
        "auc_score": auc([-each.score for each in free], is_worst),
    }
    if limit:
        limited = api.load(options.model, max_chars=limit).summarize(articles)
        texts["limited"] = [each.text for each in limited]
        texts["cut_at_the_limit"] = [text[:limit] for text in texts["free"]]
        texts["cut_at_a_word"] = [whole_words(text, limit) for text in texts["free"]]
        results["over"] = {k: sum(len(t) > limit for t in texts[k]) for k in ("free", "limited")}
        results["limited_and_cut"] = sum(bool(each.cut) for each in limited)
    for name, own in texts.items():
        by_row = metrics.rouge_by_row(rows, own)
        results[name] = tables.rouge_triple({kind: each.mean() for kind, each in by_row.items()})
    results["unsupported_share"] = np.mean([bool(each.unsupported) for each in free])
    if options.show:
        pairs = zip(texts["free"], texts.get("limited", texts["free"]), strict=True)
        results["changed"] = [pair for pair in pairs if pair[0] != pair[1]][: options.show]
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--max_chars", type=int, default=0)
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=10**6, help="a fixed draw of the split")
    parser.add_argument("--show", type=int, default=0, help="summaries that the limit changed")
    runtime.start_tensorflow()
    print(json.dumps(main(parser.parse_args())))
