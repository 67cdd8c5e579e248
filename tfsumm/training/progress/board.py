"""Writes a run's TensorBoard logs. Steps count on from one phase to the next."""

import contextlib
import html
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from matplotlib.figure import Figure
from tensorboard.plugins.hparams import summary_v2 as hparams

from tfsumm import files
from tfsumm.data.rows import Row
from tfsumm.decoding.summarizer import Decoded, Summarizer
from tfsumm.evaluation.metrics import REPORTED

_SAMPLES = 3
_HEAT_MAP_POSITIONS = 80


class Board:
    def __init__(self, folder: Path, allowed: int = files.EVERYONE) -> None:
        """Its samples quote the corpora, so its files get only the permissions that
        are `allowed`.
        """
        folder.mkdir(exist_ok=True)
        files.restrict(folder, allowed)
        self._stack = contextlib.ExitStack()
        name = self._stack.enter_context(files.plain_path(folder))
        self._writer = tf.summary.create_file_writer(name)
        # TensorBoard draws the same tag of another folder in the same chart.
        self._baseline = tf.summary.create_file_writer(f"{name}/lead_baseline")
        files.restrict(folder, allowed)
        self.first_step = 0  # that of the phase in progress

    def close(self) -> None:
        self._writer.close()
        self._baseline.close()
        self._stack.close()

    def options(self, values: Mapping[str, Any]) -> None:
        plain = {k: ",".join(v) if isinstance(v, tuple) else v for k, v in values.items()}
        plain = {
            name: files.encoded(value).decode() if isinstance(value, str) else value
            for name, value in plain.items()
            if value is not None
        }
        with self._writer.as_default():
            # The dashboard would otherwise show each score's last value, and not the kept one.
            used = [role for role in ("source", "target") if values[role]]
            tags = [f"kept_{kind}/{role}" for role in used for kind in (*REPORTED, "loss")]
            metrics = list(map(hparams.Metric, ["kept_step", *tags]))
            hparams.hparams_config(list(map(hparams.HParam, plain)), metrics)
            hparams.hparams(plain)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writer.as_default(self.first_step + step):
            for name, value in values.items():
                tf.summary.scalar(name, value)

    def baseline(self, step: int, values: Mapping[str, float]) -> None:
        with self._baseline.as_default(self.first_step + step):
            for name, value in values.items():
                tf.summary.scalar(name, value)
        self._baseline.flush()

    def samples(
        self, step: int, role: str, rows: Sequence[Row], summaries: Sequence[Decoded]
    ) -> None:
        blocks = [
            f"article:   {' '.join(row.article[:400].split())}\n\n"
            f"reference: {row.summary}\n\nsummary:   {summary.text}"
            for row, summary in zip(rows[:_SAMPLES], summaries, strict=False)
        ]
        self._text(step, f"samples/{role}", blocks)

    def rewarded(
        self, step: int, role: str, row: Row, row_rewards: Sequence[tuple[str, Mapping[str, float]]]
    ) -> None:
        """Shows a row's greedy summary and then its samples, each with its rewards."""
        blocks = [f"reference: {row.summary}"]
        for number, (text, rewards) in enumerate(row_rewards):
            shown = ", ".join(f"{name} {value:.3f}" for name, value in rewards.items())
            blocks.append(f"{'sample' if number else 'greedy'} ({shown}): {text}")
        self._text(step, f"rewarded_samples/{role}", blocks)

    def _text(self, step: int, tag: str, blocks: Sequence[str]) -> None:
        # TensorBoard renders Markdown, which leaves a raw HTML block alone.
        text = "\n\n".join(f"<pre>{html.escape(block)}</pre>" for block in blocks)
        with self._writer.as_default(self.first_step + step):
            tf.summary.text(tag, text)

    def attention(
        self,
        step: int,
        role: str,
        summarizer: Summarizer,
        style: str,
        row: Row,
        summary: Decoded,
    ) -> None:
        (scored,) = summarizer.score([(row, summary.spelled)], style)
        attention = scored.attention[: len(summary.tokens), :_HEAT_MAP_POSITIONS]
        if attention.size:
            across = [row.article[start:end] for start, end in scored.spans]
            png = _heat_map(attention, across, summary.tokens)
            with self._writer.as_default(self.first_step + step):
                tf.summary.image(f"attention/{role}", tf.io.decode_png(png, channels=3)[None])
        self._writer.flush()


def _heat_map(attention: Any, across: Sequence[str], down: Sequence[str]) -> bytes:
    rows, columns = attention.shape
    figure = Figure(figsize=(2 + 0.15 * columns, 1.5 + 0.16 * rows), layout="constrained")
    axes = figure.subplots()
    axes.imshow(attention, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    label: dict[str, Any] = {"fontsize": 8, "parse_math": False}
    axes.set_xticks(range(columns), [word[:16] for word in across[:columns]], rotation=90, **label)
    axes.set_yticks(range(rows), [word[:16] for word in down[:rows]], **label)
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the default font lacks some scripts
        figure.savefig(buffer, format="png", dpi=90)
    return buffer.getvalue()
