"""A flagfile beside its peer, from 200 pairs of a corpus: ROUGE, grounding, time and memory.

python -m benchmarks.quality CORPUS FOLDER [options] [train's flags]

Each system's summaries are kept in FOLDER under a digest of all that they depend on, so the same
command resumes and another starts anew. The first run that needs the peer or the judge installs
them. The peer has our rows, rank, dropout, steps, checkpoints, lengths, beam and reranking.
"""

import argparse
import collections
import functools
import hashlib
import json
import statistics
import sys
from pathlib import Path
from typing import Any

from benchmarks import peers, workload
from tfsumm import files, runtime
from tfsumm.options import flagfiles
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfsumm.data.corpus import draw  # noqa: E402
from tfsumm.data.rows import Row  # noqa: E402
from tfsumm.decoding.summarizer import Summarizer  # noqa: E402
from tfsumm.evaluation import metrics, scoring  # noqa: E402
from tfsumm.model import networks  # noqa: E402
from tfsumm.storage.opening import load_model  # noqa: E402
from tfsumm.text.casing import CASINGS, casing_habit  # noqa: E402
from tfsumm.text.spelling import unsupported  # noqa: E402
from tfsumm.training.corpora import RunCorpora, file_digests  # noqa: E402

HERE = Path(__file__).parent
SYSTEMS = ("ours", "peer", "peer_given_casing", "exported_int8")
SHOWN = ("count", "rouge1", "rouge2", "rougeLsum", "length_ratio", "unsupported_share")


class Trial:
    """One seed's rows, and the systems that are trained on them."""

    def __init__(self, flags: list[str], folder: Path, options: argparse.Namespace) -> None:
        config = TrainConfig.from_options(flagfiles.parse(flags, TRAIN_GROUPS))
        self._flags, self._config, self._run = flags, config, config.run
        self._folder = (
            folder / f"seed-{config.run.seed}-{_digest(config.as_dict(), file_digests(config))}"
        )
        self._peer_rates = [float(rate) for rate in options.peer_rates.split(",") if rate]
        self._peer_pieces, self._int8_penalty = options.peer_pieces, options.int8_penalty
        corpora = RunCorpora(config)
        self.train = list(corpora.training_rows("target"))
        self.validation = corpora.validation_rows("target")
        self.test = draw(corpora.corpora["target"].pairs(options.split), options.rows, 0)
        self._casing = CASINGS.index(casing_habit(row.summary for row in self.train))

    def result(self, system: str, model: str = "") -> dict[str, Any]:
        own = (
            load_model(model).fingerprint()
            if model
            else "peer" in system and (self._peer_rates, self._peer_pieces)
        )
        own = self._int8_penalty if system == "exported_int8" else own
        path = self._folder / f"{system}-{_digest(own, [row.article for row in self.test])}.json"
        if not path.is_file():
            self._folder.mkdir(parents=True, exist_ok=True)
            if model:
                found = self._summaries(model)
            elif system == "exported_int8":
                found = self._exported()
            else:
                found = self._ours() if system == "ours" else self._peer(system != "peer")
            files.write_json(path, found)
        return files.read_json(path)

    def entailed_share(self, summaries: list[str], count: int) -> float:
        """The judge reads the articles' spelling: it knows little text in capitals."""
        path, rows = self._folder / f"judged-{_digest(summaries[:count])}.json", self.test[:count]
        if not path.is_file():
            spelled, pairs = self.spelled(rows, summaries[:count]), self._folder / "pairs.json"
            files.write_json(pairs, list(zip((r.article for r in rows), spelled, strict=True)))
            done = peers.run(HERE / "judge.py", pairs, log=self._folder / "judge.log")
            files.write_json(path, json.loads(done.output))
        return statistics.mean(log_odds > 0 for log_odds in files.read_json(path))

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
        if lacking is None:
            lacking = self._unsupported(self.test, texts, bool(result.get("given_casing")))
        outputs = [metrics.Output(t, unsupported=u) for t, u in zip(texts, lacking, strict=True)]
        scores = scoring.score(self.test, outputs)
        facts = {k: v for k, v in result.items() if k not in ("summaries", "unsupported")}
        return facts | {key: scores[key] for key in SHOWN} | {"commonest": commonest_phrase(texts)}

    def _unsupported(self, rows: list[Row], texts: list[str], is_spelled: bool) -> list[Any]:
        """Capitals mark a peer's names once the corpus's casing is undone."""
        own = tf.constant(texts if is_spelled else self.spelled(rows, texts))[:, None]
        articles, casing = (
            tf.constant([r.article for r in rows]),
            tf.fill([len(rows)], self._casing),
        )
        return [words.split() for words in unsupported(own, articles, casing).numpy()[:, 0]]

    @functools.cached_property
    def _codec(self) -> Any:
        return networks.codec_for(load_model(self._run.init_from).blueprint)

    def _summaries(self, model: str) -> dict[str, Any]:
        found = list(Summarizer(load_model(model)).summarize(self.test))
        return {"summaries": [s.text for s in found], "unsupported": [s.unsupported for s in found]}

    def _ours(self) -> dict[str, Any]:
        run_dir = self._folder / "run"
        command = [sys.executable, "-m", "tfsumm.train", *self._flags, f"--run_dir={run_dir}"]
        command.append("--checker=none")
        done = workload.measure(command, self._folder / "ours.log")
        return {"minutes": done.seconds / 60, "peak_gb": done.peak_gb} | self._summaries(
            str(run_dir)
        )

    def _exported(self) -> dict[str, Any]:
        """Our run, through `export --format=transformers` and CTranslate2's converter."""
        self.result("ours")
        checkpoint, rows = self._folder / "checkpoint", self._folder / "articles.jsonl"
        if not checkpoint.is_dir():
            flags = [f"--model={self._folder / 'run'}", f"--export_dir={checkpoint}"]
            command = [sys.executable, "-m", "tfsumm.export", *flags, "--format=transformers"]
            workload.measure(command, self._folder / "export.log")
        files.write_text(rows, "\n".join(json.dumps({"article": r.article}) for r in self.test))
        arguments = (
            "summaries",
            checkpoint,
            rows,
            self._config.model.max_enc_steps,
            self._int8_penalty,
        )
        done = peers.run(HERE / "exported_peer.py", *arguments, log=self._folder / "int8.log")
        return {"summaries": json.loads(done.output), "given_casing": True}

    def _peer(self, given_casing: bool) -> dict[str, Any]:
        for split in ("train", "validation", "test"):
            rows = getattr(self, split)
            texts = [row.summary for row in rows]
            records = (
                json.dumps(
                    {
                        "article": row.article,
                        "prompt": row.prompt,
                        "summary": text,
                        "references": row.references,
                    }
                )
                for row, text in zip(
                    rows, self.spelled(rows, texts) if given_casing else texts, strict=True
                )
            )
            files.write_text(self._folder / f"{split}.jsonl", "\n".join(records))
        config = self._config
        settings = {
            "checkpoint": self._run.init_from.removeprefix("hf:"),
            "seed": self._run.seed,
            "rates": self._peer_rates or [config.optimizer.transfer_lr],
            "steps": config.schedule.transfer_steps,
            "eval_every": config.schedule.transfer_eval_every,
            "batch": config.optimizer.transfer_batch_size or config.optimizer.batch_size,
            "rank": config.model.rank,
            "dropout": config.objective.dropout,
            "input_length": self._peer_pieces or config.model.max_enc_steps,
            "output_length": min(
                config.model.max_dec_steps, 3 * max(len(r.summary.split()) for r in self.train)
            ),
            "beam": config.decode.beam_size,
        }
        files.write_json(self._folder / "settings.json", settings)
        done = peers.run(HERE / "lora_peer.py", self._folder, log=self._folder / "peer.log")
        found = json.loads(done.output)
        summaries = self._reranked(found.pop("beams"), given_casing)
        return found | {"summaries": summaries, "given_casing": given_casing}

    def _reranked(self, beams: list[list[str]], is_spelled: bool) -> list[str]:
        """Each beam's best summary that has no unsupported word, as tfsumm's search prefers."""
        by_rank = [
            self._unsupported(self.test, list(texts), is_spelled)
            for texts in zip(*beams, strict=True)
        ]
        faults = (list(map(bool, own)) for own in zip(*by_rank, strict=True))
        return [beam[own.index(min(own))] for beam, own in zip(beams, faults, strict=True)]


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:10]


def commonest_phrase(texts: list[str]) -> tuple[str, int]:
    """The three words that most of `texts` share, and how many do."""
    counts: collections.Counter[str] = collections.Counter()
    for words in map(metrics.words, texts):
        counts.update({" ".join(words[n : n + 3]) for n in range(len(words) - 2)})
    return counts.most_common(1)[0] if counts else ("", 0)


def main(options: argparse.Namespace, flags: list[str]) -> None:
    for seed in options.seeds.split(","):
        folder = options.folder.absolute()
        data = [
            f"--target={options.corpus.absolute()}",
            f"--target_size={options.pairs}",
            f"--seed={seed}",
        ]
        every = [f"--flagfile={options.flagfile}", *data, *flags]
        trial = Trial(every, folder, options)
        results = {name: trial.result(name) for name in options.systems.split(",") if name}
        for model in filter(None, options.models.split(",")):
            results[Path(model).name] = trial.result(Path(model).name, model)
        results["references"] = {"summaries": [row.summary for row in trial.test]}
        for name, result in results.items():
            scores = trial.scores(result)
            if options.judged:
                scores["entailed"] = trial.entailed_share(result["summaries"], options.judged)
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
    parser.add_argument("--peer_rates", default="", help="by default, our own rate alone")
    parser.add_argument("--peer_pieces", type=int, default=0, help="by default, one of our windows")
    parser.add_argument("--int8_penalty", type=float, default=1.0, help="CTranslate2's, for length")
    parser.add_argument("--pairs", type=int, default=200, help="0 is all")
    parser.add_argument("--models", default="", help="trained models to score beside them")
    parser.add_argument("--split", default="test")
    parser.add_argument("--rows", type=int, default=10**6, help="a fixed draw of the split")
    parser.add_argument("--judged", type=int, default=200, help="rows that the judge reads")
    main(*parser.parse_known_args())
