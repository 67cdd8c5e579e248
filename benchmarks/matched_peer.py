"""The scorecard's peer: transformers with PEFT's LoRA, which the first use installs.

It has our rows, rank, rate, dropout, steps, checkpoints, lengths, beam and reranking, and learns
each word as its article spells it, as we do.
"""

import json
from pathlib import Path

from benchmarks import peers
from tfsumm import files, runtime
from tfsumm.options import flagfiles
from tfsumm.options.train_config import TRAIN_GROUPS, TrainConfig

runtime.start_tensorflow()

import tensorflow as tf  # noqa: E402

from tfsumm.data.corpus import Corpus  # noqa: E402
from tfsumm.data.rows import Row  # noqa: E402
from tfsumm.model import networks  # noqa: E402
from tfsumm.storage.opening import load_model  # noqa: E402
from tfsumm.text.casing import CASINGS, usual_casing  # noqa: E402
from tfsumm.text.spelling import unsupported  # noqa: E402
from tfsumm.training.setup.corpora import RunCorpora  # noqa: E402


def summarized(flags: list[str], scored: Path, folder: Path) -> Path:
    """The file of its summaries of the `scored` rows, after training as `flags` would have us."""
    if (path := folder / scored.name).is_file():
        return path
    config = TrainConfig.from_options(flagfiles.parse(flags, TRAIN_GROUPS))
    corpora = RunCorpora(config)
    test = Corpus(str(scored), config.read_options(), prompt=corpora.prompts["target"])
    splits = {
        "train": list(corpora.training_rows("target")),
        "validation": corpora.validation_rows("target"),
        "test": list(test.pairs("test")),
    }
    casing = CASINGS.index(usual_casing(row.summary for row in splits["train"]))
    for split, rows in splits.items():
        records = (
            {"article": r.article, "prompt": r.prompt, "summary": text, "references": r.references}
            for r, text in zip(rows, _spelled(config, rows, casing), strict=True)
        )
        files.write_text(folder / f"{split}.jsonl", "\n".join(map(json.dumps, records)))
    files.write_json(folder / "settings.json", _settings(config, splits["train"]))
    done = peers.run(Path(__file__).parent / "lora_peer.py", folder, log=folder / "peer.log")
    beams = json.loads(done.output)["beams"]
    articles = tf.constant([row.article for row in splits["test"]])
    lacking = unsupported(tf.constant(beams), articles, tf.fill([len(beams)], casing)) != ""
    lines = (
        json.dumps({"id": row.id, "summary": beam[faults.argmin()]}) + "\n"
        for row, beam, faults in zip(splits["test"], beams, lacking.numpy(), strict=True)
    )
    files.write_text(path, "".join(lines))
    return path


def _spelled(config: TrainConfig, rows: list[Row], casing: int) -> list[str]:
    """The references with the corpus's casing undone."""
    tokenizer = networks.tokenizer_for(load_model(config.run.init_from).model_config)
    read = (
        *tokenizer.articles(tf.constant([row.article for row in rows])),
        tf.fill([len(rows)], casing),
    )
    ids, _, lengths = tokenizer.summaries(tf.constant([row.summary for row in rows]), *read)
    written = tokenizer.write(ids[:, None], lengths[:, None] - 1, ids[:, None], *read)
    return [text.decode() for text in written.spelled.numpy()[:, 0]]


def _settings(config: TrainConfig, train: list[Row]) -> dict[str, object]:
    longest = max(len(row.summary.split()) for row in train)
    model = load_model(config.run.init_from)
    return {
        "frozen_layers": model.family.layers_to_freeze(model.model_config),
        "checkpoint": config.run.init_from.removeprefix("hf:"),
        "seed": config.run.seed,
        "rates": [config.optimizer.transfer_lr],
        "steps": config.schedule.transfer_steps,
        "eval_every": config.schedule.transfer_eval_every,
        "batch": config.optimizer.transfer_batch_size or config.optimizer.batch_size,
        "rank": config.model.rank,
        "dropout": config.objective.dropout,
        "input_length": config.model.max_enc_steps,
        "output_length": min(config.model.max_dec_steps, 3 * longest),
        "beam": config.decode.beam_size,
    }
