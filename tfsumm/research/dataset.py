"""Offers the `train` command's input pipeline as a dataset for `TransferRL.fit`."""

import functools
import tempfile
from pathlib import Path

import tensorflow as tf

from tfsumm.data.corpus import Corpus
from tfsumm.data.pipeline.interleave import STRETCH_ROWS, interleaved
from tfsumm.data.pipeline.order import BatchOrder
from tfsumm.data.pipeline.settings import as_written
from tfsumm.errors import UserError
from tfsumm.options.reading import ReadOptions
from tfsumm.options.training import ObjectiveOptions
from tfsumm.storage.trained import TrainedModel
from tfsumm.training.objective import CorpusStats
from tfsumm.training.phases import TRANSFER_SEED
from tfsumm.training.setup.examples import prepare_examples


def training_dataset(
    model: TrainedModel, corpora: dict[str, str], batch_size: int, seed: int, read: ReadOptions
) -> tf.data.Dataset:
    """Interleaves `corpora`, which maps `target`, after any `source`, to where its pairs are."""
    if batch_size < 1:
        raise UserError(f"batch_size={batch_size}: must be at least 1")
    default, orders = model.styles[model.style_named(None)], []
    width_step = model.family.width_step(model.model_config)
    with tempfile.TemporaryDirectory() as folder:
        for index, (role, location) in enumerate(corpora.items()):
            style = model.styles.get("source", default) if role == "source" else default
            pairs = functools.partial(
                Corpus(location, read, prompt=style.reading.prompt).pairs, "train"
            )
            if not next(pairs(), None):
                raise UserError(f"{location} has no train row with both an article and a summary")
            examples = prepare_examples(
                pairs, model.model_config, style, Path(folder, role), adds_symbols=False
            )
            seeds = (seed, TRANSFER_SEED, index)
            orders.append(BatchOrder([examples], batch_size, seeds, width_step))
        filler_share = ObjectiveOptions().filler_share
        stats = tuple(CorpusStats.of(order, model, filler_share) for order in orders)
        # The pipeline holds these steps' rows in memory, and repeats them. They cover every corpus.
        steps = max(STRETCH_ROWS // batch_size, *(order.steps_per_epoch for order in orders))
        batches = interleaved(orders, range(steps), range(1), replica_count=1, parts=1)
    return batches.map(as_written(lambda *parts: {"batches": parts, "stats": stats}))
