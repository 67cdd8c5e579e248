"""A T5 flagfile beside its peer, from 200 pairs of a corpus: ROUGE, grounding, time and memory.

python -m benchmarks.quality CORPUS FOLDER [options] [train's flags]

Each system's summaries are kept in FOLDER, so the same command resumes. The first run that needs
the peer or the judge installs them.
"""

import argparse
import collections
import functools
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import peers, workload
from tfsumm import files, flagfiles, runtime
from tfsumm.train_config import TRAIN_GROUPS, TrainConfig

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfsumm import api  # noqa: E402
from tfsumm.data.corpus import draw  # noqa: E402
from tfsumm.data.rows import Row  # noqa: E402
from tfsumm.evaluation import metrics, scoring  # noqa: E402
from tfsumm.model import networks  # noqa: E402
from tfsumm.storage.opening import load_model  # noqa: E402
from tfsumm.text.casing import CASINGS, casing_habit  # noqa: E402
from tfsumm.text.spelling import unsupported  # noqa: E402
from tfsumm.training.corpora import RunCorpora  # noqa: E402

HERE = Path(__file__).parent
SYSTEMS = ("ours", "peer", "peer_given_casing")
SHOWN = ("count", "rouge1", "rouge2", "rougeLsum", "length_ratio", "unsupported_share")


class Trial:
    """One seed's rows, and the systems that are trained on them."""

    def __init__(self, flags: list[str], folder: Path, options: argparse.Namespace) -> None:
        self._flags, self._folder, self._peer_rates = flags, folder, options.peer_rates
        self._run = (config := TrainConfig.from_options(flagfiles.parse(flags, TRAIN_GROUPS))).run
        corpora = RunCorpora(config)
        self.train = list(corpora.training_rows("target"))
        self.validation = corpora.validation_rows("target")
        self.test = draw(corpora.corpora["target"].pairs(options.split), options.rows, 0)
        self._casing = CASINGS.index(casing_habit(row.summary for row in self.train))

    def result(self, system: str, model: str = "") -> dict[str, Any]:
        path = self._folder / f"{system}.json"
        if not path.is_file():
            self._folder.mkdir(parents=True, exist_ok=True)
            if model:
                found = self._summaries(model)
            else:
                found = self._ours() if system == "ours" else self._peer(system != "peer")
            files.write_json(path, found)
        return files.read_json(path)

    def entailed_share(self, system: str, summaries: list[str], count: int) -> float:
        """The judge reads the articles' spelling: it knows little text in capitals."""
        path, rows = self._folder / f"{system}.judged-{count}.json", self.test[:count]
        if not path.is_file():
            spelled, pairs = self.spelled(rows, summaries[:count]), self._folder / "pairs.json"
            files.write_json(pairs, list(zip((r.article for r in rows), spelled, strict=True)))
            done = peers.run(HERE / "judge.py", pairs, log=self._folder / "judge.log")
            files.write_json(path, json.loads(done.output))
        return statistics.mean(files.read_json(path))

    def spelled(self, rows: list[Row], texts: list[str]) -> list[str]:
        """`texts` with the corpus's casing undone, as tfsumm learns them."""
        casing = tf.fill([len(rows)], self._casing)
        articles, tokens = self._codec.articles(tf.constant([row.article for row in rows]))
        ids, _, lengths = self._codec.summaries(tf.constant(texts), articles, tokens, casing)
        ids, lengths = ids[:, None], lengths[:, None] - 1
        written = self._codec.write(ids, lengths, ids, articles, tokens, casing)
        return [text.decode() for text in written.spelled.numpy()[:, 0]]

    def scores(self, result: dict[str, Any]) -> dict[str, Any]:
        texts, lacking = result["summaries"], result.get("unsupported")
        if lacking is None:  # the peer's; capitals mark its names once the casing is undone
            own = texts if result.get("given_casing") else self.spelled(self.test, texts)
            articles = tf.constant([row.article for row in self.test])
            found = unsupported(
                tf.constant(own)[:, None], articles, tf.fill([len(own)], self._casing)
            )
            lacking = [words.split() for words in found.numpy()[:, 0]]
        outputs = [metrics.Output(t, unsupported=u) for t, u in zip(texts, lacking, strict=True)]
        scores = scoring.score(self.test, outputs)
        facts = {k: v for k, v in result.items() if k not in ("summaries", "unsupported")}
        return facts | {key: scores[key] for key in SHOWN} | {"commonest": commonest_phrase(texts)}

    @functools.cached_property
    def _codec(self) -> Any:
        return networks.codec_for(load_model(self._run.init_from).blueprint)

    def _summaries(self, model: str) -> dict[str, Any]:
        found = api.load(model).summarize(row.article for row in self.test)
        return {"summaries": [s.text for s in found], "unsupported": [s.unsupported for s in found]}

    def _ours(self) -> dict[str, Any]:
        run_dir = self._folder / "run"
        command = [sys.executable, "-m", "tfsumm.train", *self._flags, f"--run_dir={run_dir}"]
        done = workload.measure(command, self._folder / "ours.log")
        return {"minutes": done.seconds / 60, "peak_gb": done.peak_gb} | self._summaries(
            str(run_dir)
        )

    def _peer(self, given_casing: bool) -> dict[str, Any]:
        for split in ("train", "validation", "test"):
            rows = getattr(self, split)
            texts = [row.summary for row in rows]
            records = (
                json.dumps({"article": row.article, "summary": text, "references": row.references})
                for row, text in zip(
                    rows, self.spelled(rows, texts) if given_casing else texts, strict=True
                )
            )
            files.write_text(self._folder / f"{split}.jsonl", "\n".join(records))
        arguments = (self._run.init_from.removeprefix("hf:"), self._folder, self._run.seed)
        log = self._folder / "peer.log"
        done = peers.run(HERE / "lora_peer.py", *arguments, self._peer_rates, log=log)
        return json.loads(done.output) | {"given_casing": given_casing}


def commonest_phrase(texts: list[str]) -> tuple[str, int]:
    """The three words that most of `texts` share, and how many do."""
    counts: collections.Counter[str] = collections.Counter()
    for words in map(metrics.words, texts):
        counts.update({" ".join(words[n : n + 3]) for n in range(len(words) - 2)})
    return counts.most_common(1)[0] if counts else ("", 0)


def main(options: argparse.Namespace, flags: list[str]) -> None:
    for seed in options.seeds.split(","):
        folder = options.folder.absolute() / f"seed-{seed}"
        data = [f"--target={options.corpus.absolute()}", "--target_size=200", f"--seed={seed}"]
        every = [f"--flagfile={options.flagfile}", *data, *flags]
        trial = Trial(every, folder, options)
        results = {name: trial.result(name) for name in options.systems.split(",") if name}
        for model in filter(None, options.models.split(",")):
            results[Path(model).name] = trial.result(Path(model).name, model)
        results["references"] = {"summaries": [row.summary for row in trial.test]}
        for name, result in results.items():
            scores = trial.scores(result)
            if options.judged:
                scores["entailed"] = trial.entailed_share(name, result["summaries"], options.judged)
            print(json.dumps({"seed": seed, "system": name, **scores}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flagfile", default="t5_small.cfg")
    parser.add_argument("--seeds", default="1,2,3")
    parser.add_argument("--systems", default=",".join(SYSTEMS))
    parser.add_argument("--peer_rates", default="1e-3,2e-3,4e-3")
    parser.add_argument("--models", default="", help="trained models to score beside them")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=10**6, help="a fixed draw of the split")
    parser.add_argument("--judged", type=int, default=200, help="rows that the judge reads")
    main(*parser.parse_known_args())
