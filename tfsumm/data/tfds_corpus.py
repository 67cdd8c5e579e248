"""Reads corpora from TensorFlow Datasets."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm.data.fields import Fields
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError


def open_builder(name: str, data_dir: str) -> Any:
    """Returns the data set's builder, downloaded and prepared if it was not."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import requests
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # Otherwise TFDS asks its cloud bucket about every data set, and retries for minutes offline.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    downloader.MAX_RETRIES = 3
    try:
        builder = tfds.builder(name, data_dir=data_dir or None)
    except (tfds.core.DatasetNotFoundError, ValueError, ImportError) as error:
        raise _lacks(name, error) or UserError(f"tfds:{name}: {_first_line(error)}") from None
    if builder.is_prepared():
        return builder
    # Asked first, as a data set may fetch something else before it looks there.
    manual = Path(builder.data_dir_root, "downloads", "manual")
    steps = " ".join((builder.MANUAL_DOWNLOAD_INSTRUCTIONS or "").split())
    if steps and not any(manual.glob("*")):
        raise UserError(f"tfds:{name} needs a manual download into {manual}: {steps}")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            builder.download_and_prepare()
    except Exception as error:  # each data set's own code runs here and raises what it likes
        if isinstance(
            error, requests.RequestException | ConnectionError | tfds.download.DownloadError
        ):
            raise UserError(
                f"tfds:{name} could not be downloaded ({type(error).__name__}). Connect to the "
                "network, or prepare it on another machine and pass that folder as --data_dir"
            ) from error
        also = f". It needs a manual download into {manual}: {steps}" if steps else ""
        failed = UserError(f"tfds:{name} could not be prepared: {_first_line(error)}{also}")
        raise _lacks(name, error) or failed from error
    return builder


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def _lacks(name: str, error: BaseException | None) -> UserError | None:
    """Returns the error for a package that the data set needs, if that is what lies
    behind `error`.
    """
    while error:
        if isinstance(error, ImportError) and error.name:
            package = error.name.split(".")[0]
            return UserError(f"tfds:{name} needs the Python package {package}; install it with pip")
        error = error.__cause__ or error.__context__
    return None


def read_split(builder: Any, split: str, reading: Reading) -> Iterator[Row]:
    from tfsumm.data.pipeline.settings import without_autotuning

    keys, name = builder.info.supervised_keys, f"tfds:{builder.name}"
    if keys and all(isinstance(key, str) for key in keys):
        article = reading.options.article_field or keys[0]
        summary = reading.options.summary_field or keys[1]
        options = dataclasses.replace(reading.options, article_field=article, summary_field=summary)
        reading = dataclasses.replace(reading, options=options)
    fields = Fields.find(builder.info.features.keys(), reading, name)

    texts = [
        key for key, feature in builder.info.features.items() if type(feature).__name__ == "Text"
    ]
    kept = list(dict.fromkeys(fields.names() + texts * reading.keeps_cells))

    def decoded(value: Any) -> Any:
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, list):
            return list(map(decoded, value))
        return value.decode(reading.options.encoding) if isinstance(value, bytes) else value

    records = without_autotuning(builder.as_dataset(split=split)).as_numpy_iterator()
    for number, record in enumerate(records, 1):
        location = f"{name}, {split} row {number}"
        try:
            plain = {key: decoded(record[key]) for key in kept}
        except UnicodeError:
            raise UserError(
                f"{location}: not {reading.options.encoding} text; name its encoding with "
                "--encoding"
            ) from None
        yield fields.row(plain, location, reading)
