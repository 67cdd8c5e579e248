"""Reads binary corpora: Parquet, Arrow, TFRecord, and See et al.'s `.bin` chunks."""

import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tfsumm import files
from tfsumm.data import rows
from tfsumm.data.fields import Fields
from tfsumm.data.formats import records
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError

_TAGGED_SENTENCE = re.compile(rb"<s>\s*(.*?)\s*</s>", re.DOTALL)
_ARROW_ROWS = 16  # few, as a file may hold a huge document once, for any number of rows
_MAX_RECORD_BYTES = 8 * rows.MAX_DOCUMENT_CHARACTERS


def read_parquet(path: Path, reading: Reading) -> Iterator[Row]:
    import pyarrow.parquet

    try:
        with (
            path.open("rb") as raw,
            pyarrow.parquet.ParquetFile(raw, buffer_size=1 << 20, pre_buffer=False) as file,
        ):
            columns = records.needed_columns(file.schema_arrow.names, reading, str(path))
            _refuse_huge_cells(file.metadata, columns, path)
            batches = file.iter_batches(batch_size=_ARROW_ROWS, columns=columns)
            yield from records.rows_of(_arrow_records(batches, path), reading)
    except pyarrow.ArrowException as error:
        raise UserError(f"{path}: not a whole Parquet file ({error})") from None


def read_arrow(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads Arrow's stream format, in which Hugging Face's `datasets` saves a data set."""
    import pyarrow

    try:
        with path.open("rb") as raw, pyarrow.ipc.open_stream(raw) as stream:
            columns = records.needed_columns(stream.schema.names, reading, str(path))
            batches = (batch.select(columns) for batch in stream)
            yield from records.rows_of(_arrow_records(batches, path), reading)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path}: not a whole Arrow stream ({error})") from None


def _arrow_records(batches: Iterable[Any], path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    number = 0
    for batch in batches:
        named = zip(batch.schema.names, batch.columns, strict=True)
        columns = {name: _values(column, f"{path}, column {name!r}") for name, column in named}
        for values in zip(*columns.values(), strict=True):
            number += 1
            yield f"{path}, row {number}", dict(zip(columns, values, strict=True))


def _values(column: Any, location: str) -> list[Any]:
    # Python's times end at microseconds, so finer ones are kept as text.
    is_too_fine = getattr(column.type, "unit", "") == "ns"
    try:
        return (column.cast("string") if is_too_fine else column).to_pylist()
    except (ValueError, OverflowError) as error:
        raise UserError(f"{location}: cannot be read ({error}); save it as text") from None


def _refuse_huge_cells(metadata: Any, names: list[str], path: Path) -> None:
    """Refuses oversized cells from the file's metadata, before a page with a thousand of them is
    unpacked.
    """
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

    from tfsumm.data.pipeline.settings import without_autotuning

    compression = "GZIP" if path.suffix.lower() == ".gz" else ""
    try:
        with files.plain_path(path) as name:
            dataset = tf.data.TFRecordDataset(name, compression_type=compression)
            yield from _examples(without_autotuning(dataset).as_numpy_iterator(), path, reading)
    except tf.errors.DataLossError:
        raise UserError(f"{path}: the TFRecord file is cut short or damaged") from None


def _length_prefixed(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while prefix := file.read(8):
            location = f"{path}, byte {file.tell() - len(prefix)}"
            length = struct.unpack("<q", prefix)[0] if len(prefix) == 8 else -1
            if not 0 <= length <= _MAX_RECORD_BYTES or len(record := file.read(length)) < length:
                raise UserError(f"{location}: cut short, or not a length followed by a tf.Example")
            yield record


def _examples(examples: Iterable[bytes], path: Path, reading: Reading) -> Iterator[Row]:
    from google.protobuf.message import DecodeError
    from tensorflow.core.example import example_pb2

    for number, serialized in enumerate(examples, 1):
        location = f"{path}, record {number}"
        try:
            features = example_pb2.Example.FromString(serialized).features.feature
        except DecodeError:
            raise UserError(f"{location}: not a tf.Example") from None
        record: dict[str, Any] = {
            name: list(feature.bytes_list.value or feature.int64_list.value)
            for name, feature in sorted(features.items())
        }
        fields = Fields.find(record, reading, location)
        if fields.id:
            record[fields.id] = next(iter(record[fields.id]), None)
        if fields.summary:
            parts = [part for part in record[fields.summary] if isinstance(part, bytes)]
            if tagged := _TAGGED_SENTENCE.findall(b" ".join(parts)):
                record[fields.summary] = b"\n".join(tagged)
        yield fields.row(record, location, reading, _as_cells(record))


def _as_cells(record: dict[str, Any]) -> rows.Cells:
    """Turns a record's features into cells. A feature is a list, which usually holds one value."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return plain(value[0]) if len(value) == 1 else list(map(plain, value))
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    return tuple((name, plain(value)) for name, value in record.items())
