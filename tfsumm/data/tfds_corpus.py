"""Corpora from TensorFlow Datasets."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from typing import Any

from tfsumm.data.rows import Fields, Reading, Row
from tfsumm.errors import UserError


def open_builder(name: str, data_dir: str) -> Any:
    """The data set's builder, downloaded and prepared if it was not."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # Otherwise TFDS asks its cloud bucket about every data set, and retries for minutes offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    downloader.MAX_RETRIES = 3
    try:
        builder = tfds.builder(name, data_dir=data_dir or None)
    except (tfds.core.DatasetNotFoundError, ValueError) as error:
        raise UserError(f"tfds:{name}: {str(error).splitlines()[0]}") from None
    if builder.is_prepared():
        return builder
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except Exception as error:  # each data set's own code runs here and raises what it likes
        if builder.MANUAL_DOWNLOAD_INSTRUCTIONS:
            steps = " ".join(builder.MANUAL_DOWNLOAD_INSTRUCTIONS.split())
            folder = f"{builder.data_dir_root}/downloads/manual"
            raise UserError(f"tfds:{name} needs a manual download into {folder}: {steps}") from None
        raise UserError(
            f"tfds:{name} could not be downloaded ({type(error).__name__}). Connect to the "
            "network, or prepare it on another machine and pass that folder as --data_dir"
        ) from error
    return builder


def read_split(builder: Any, split: str, reading: Reading) -> Iterator[Row]:
    keys = builder.info.supervised_keys
    if keys and all(isinstance(key, str) for key in keys):
        options = dataclasses.replace(
            reading.options,
            article_field=reading.options.article_field or keys[0],
            summary_field=reading.options.summary_field or keys[1],
        )
        reading = Reading(options, reading.needs)
    fields = Fields.find(builder.info.features.keys(), reading, f"tfds:{builder.name}")
    for number, record in enumerate(builder.as_dataset(split=split).as_numpy_iterator(), 1):
        plain = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in record.items()}
        yield fields.row(plain, f"tfds:{builder.name}, {split} row {number}")
