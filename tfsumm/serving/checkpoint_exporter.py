"""Writes one style as a checkpoint in transformers' layout, with a model card."""

import dataclasses
import logging
import shutil
from pathlib import Path
from typing import Any

import jinja2
import safetensors.numpy

from tfsumm import files
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import SummarizerPool
from tfsumm.errors import UserError
from tfsumm.evaluation import metrics, scoring, tables
from tfsumm.model import families, networks, roles
from tfsumm.serving import validation_rows
from tfsumm.storage import exports, hub, opening
from tfsumm.storage.trained import TrainedModel
from tfsumm.text import speaker_aliases

log = logging.getLogger(__name__)


def export(model: TrainedModel, style: str, origin: str, folder: Path) -> Path:
    """Writes the checkpoint.

    `origin` is where `model` was opened from. If that is a run, its validation rows are scored.
    """
    if not (pretrained := model.pretrained):
        raise UserError(f"--format=transformers cannot apply to {model.family.title}")
    if model.styles[style].reading.by_passages:
        raise UserError(
            f"--format=transformers cannot apply to the style {style}: it is written passage by "
            "passage, and a checkpoint can neither cut a document nor gather a summary"
        )
    if folder.exists() and not (
        folder.is_dir() and all(map(exports.is_leftover, folder.iterdir()))
    ):
        raise UserError(f"--export_dir={folder} is not empty; a checkpoint needs a new folder")
    family = families.PRETRAINED[pretrained.architecture.model_type]
    rows = validation_rows.of_run(origin, style)
    cost = _cost(model, family.without_pointer(model.weights), style, rows) if rows else None
    learned = roles.of_style(model.weights, model.network_name(style))
    config, tensors = family.as_checkpoint(pretrained, learned)
    generation = _generation_config(model, style, config, pretrained.architecture.bos_id)
    # The folder itself stays, with its permissions and any link to it.
    with exports.staging(folder.resolve()) as staged:
        try:
            safetensors.numpy.save_file(tensors, staged / "model.safetensors", {"format": "pt"})
        except safetensors.SafetensorError as error:
            raise OSError(f"{folder}: {error}") from None
        files.write_json(staged / "config.json", config)
        shutil.copymode(staged / "config.json", staged / "model.safetensors")
        files.write_json(staged / "generation_config.json", generation)
        tokenizer_config = {"tokenizer_class": family.tokenizer_class}
        files.write_json(staged / "tokenizer_config.json", tokenizer_config)
        for name, contents in pretrained.tokenizer_files.items():
            (staged / name).write_bytes(contents)
        files.write_text(staged / "README.md", _model_card(model, style, origin, len(rows), cost))
        # Without its config, a folder that was left half filled is no checkpoint.
        for path in sorted(staged.iterdir(), key=lambda row_score: row_score.name == "config.json"):
            path.rename(folder / path.name)
    left = "The pointer, the style's casing, stand-ins for speakers and tfsumm's search"
    log.info("%s stay behind; see its README.md", left)
    if cost:
        message = "On %d validation rows, ROUGE-1 / 2 / Lsum is %s with them and %s without"
        log.info(message, len(rows), *cost)
    return folder


def _generation_config(
    model: TrainedModel, style: str, config: dict[str, Any], bos_id: int | None
) -> dict[str, Any]:
    settings, forces = model.styles[style], bos_id is not None
    ids = {name: value for name, value in config.items() if name.endswith("_token_id")}
    return ids | {
        **({"forced_bos_token_id": bos_id} if forces else {}),
        "num_beams": model.decode.beam_size,
        "min_new_tokens": settings.generation.min_length + forces,
        "max_new_tokens": settings.generation.max_length + forces,
        **({"no_repeat_ngram_size": size} if (size := _banned_ngram(model, style)) else {}),
        **(
            {"length_penalty": settings.generation.length_penalty}
            if model.decode.beam_size > 1
            else {}
        ),
        "early_stopping": bool(model.decode.stop_after) and model.decode.beam_size > 1,
    }


def _banned_ngram(model: TrainedModel, style: str) -> int:
    """Returns `no_repeat_ngram_size`. transformers bans every such repeat, which changes facts, so
    it is off unless ours does too.
    """
    size = model.decode.block_ngram
    return size if model.styles[style].generation.banned_repeat <= size else 0


def _cost(model: TrainedModel, plain: roles.Weights, style: str, rows: list[Row]) -> list[str]:
    """Returns the model's ROUGE here, and with only the parts that transformers can run."""
    search: dict[str, Any] = {"prefer_supported": False, "stop_after": model.decode.beam_size}
    search |= {"long_documents": "truncate", "max_chars": 0}
    search["block_ngram"] = _banned_ngram(model, style)
    bare = dataclasses.replace(model.with_overrides(search), weights=plain)
    pool, triples = SummarizerPool(), []
    for variant in (model, bare):
        texts = [output.text for output in scoring.model_outputs(pool.get(variant), rows, style)]
        by_row = metrics.rouge_by_row(rows, texts)
        triples.append(
            tables.rouge_triple({kind: row_scores.mean() for kind, row_scores in by_row.items()})
        )
    return triples


def _folder_of(origin: str) -> str:
    """Returns the checkpoint's folder that the model in `origin` began as, if that is known."""
    run = opening.run_of(origin)
    return run.run_options().init_from if run.has_begun else origin


def _model_card(
    model: TrainedModel, style: str, origin: str, count: int, cost: list[str] | None
) -> str:
    assert model.pretrained
    name = model.pretrained.name.removesuffix(", adapted")
    theirs = model.pretrained.architecture.checkpoint_ids()
    spare = (theirs[ours] for ours in networks.tokenizer_for(model.model_config).spare_ids)
    loader = jinja2.PackageLoader("tfsumm.serving")
    environment = jinja2.Environment(
        loader=loader,
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("model_card.md").render(
        checkpoint=name.removeprefix(hub.PREFIX),
        base_model=name.removeprefix(hub.PREFIX).partition("@")[0],
        licence=hub.licence_of(name if name.startswith(hub.PREFIX) else _folder_of(origin)),
        prefix=model.pretrained.architecture.prefix,
        name=style,
        symbols=dict(zip(spare, model.styles[style].format.symbols, strict=False)),
        style=model.styles[style],
        most_read=model.options.max_enc_steps,
        runs=[entry for entry in model.history if entry["style"] == style],
        speaker_aliases=speaker_aliases.NAMES,
        count=count,
        cost=cost,
    )
