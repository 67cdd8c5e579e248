"""Readers of binary corpora: Parquet, TFRecord, and See et al.'s `.bin` chunks."""

import dataclasses
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tfsumm.data import rows
from tfsumm.data.rows import Fields, Reading, Row
from tfsumm.errors import UserError

_TAGGED_SENTENCE = re.compile(rb"<s>\s*(.*?)\s*</s>", re.DOTALL)
_MAX_RECORD_BYTES = 8 * rows.MAX_DOCUMENT_CHARACTERS


def read_parquet(path: Path, reading: Reading) -> Iterator[Row]:
    import pyarrow.parquet

    number = 0
    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            fields = Fields.find(file.schema_arrow.names, reading, str(path))
            columns = file.schema_arrow.names if reading.keeps_cells else fields.names()
            _refuse_huge_cells(file.metadata, columns, path)
            # A few rows at a time: the file may hold a huge document once, for any number of rows.
            for batch in file.iter_batches(batch_size=16, columns=columns):
                for record in batch.to_pylist():
                    number += 1
                    yield fields.row(record, f"{path}, row {number}", reading)
    except pyarrow.ArrowException as error:
        raise UserError(f"{path}: not a whole Parquet file ({error})") from None


def _refuse_huge_cells(metadata: Any, names: list[str], path: Path) -> None:
    """Before a page is unpacked, which may hold a thousand of them."""
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for column in map(group.column, range(group.num_columns)):
            most = (rows.MAX_DOCUMENT_CHARACTERS + 100) * max(group.num_rows, 1)
            if (
                column.path_in_schema.split(".")[0] in names
                and column.total_uncompressed_size > most
            ):
                raise rows.too_long(str(path))


def read_bin(path: Path, reading: Reading) -> Iterator[Row]:
    return _examples(_length_prefixed(path), path, reading)


def read_tfrecord(path: Path, reading: Reading) -> Iterator[Row]:
    import tensorflow as tf

    from tfsumm.data.pipelines import without_autotuning

    compression = "GZIP" if path.suffix.lower() == ".gz" else ""
    records = without_autotuning(tf.data.TFRecordDataset(str(path), compression_type=compression))
    try:
        yield from _examples(records.as_numpy_iterator(), path, reading)
    except tf.errors.DataLossError:
        raise UserError(f"{path}: the TFRecord file is cut short or damaged") from None


def _length_prefixed(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while prefix := file.read(8):
            place = f"{path}, byte {file.tell() - len(prefix)}"
            length = struct.unpack("<q", prefix)[0] if len(prefix) == 8 else -1
            if not 0 <= length <= _MAX_RECORD_BYTES or len(record := file.read(length)) < length:
                raise UserError(f"{place}: cut short, or not a length followed by a tf.Example")
            yield record


def _examples(records: Iterable[bytes], path: Path, reading: Reading) -> Iterator[Row]:
    from google.protobuf.message import DecodeError
    from tensorflow.core.example import example_pb2

    for number, serialized in enumerate(records, 1):
        place = f"{path}, record {number}"
        try:
            features = example_pb2.Example.FromString(serialized).features.feature
        except DecodeError:
            raise UserError(f"{place}: not a tf.Example") from None
        record: dict[str, Any] = {
            name: list(feature.bytes_list.value or feature.int64_list.value)
            for name, feature in sorted(features.items())
        }
        fields = Fields.find(record, reading, place)
        if fields.id:
            record[fields.id] = next(iter(record[fields.id]), None)
        if fields.summary:
            parts = [part for part in record[fields.summary] if isinstance(part, bytes)]
            if tagged := _TAGGED_SENTENCE.findall(b" ".join(parts)):
                record[fields.summary] = b"\n".join(tagged)
        yield fields.row(record, place, dataclasses.replace(reading, keeps_cells=False))
