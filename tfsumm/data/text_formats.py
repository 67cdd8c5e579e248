"""Readers of corpora kept as text: JSON, CSV, stories, parallel lines and plain files."""

import contextlib
import csv
import glob
import gzip
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ijson

from tfsumm.data import rows
from tfsumm.data.rows import Fields, Reading, Row, make_row
from tfsumm.errors import UserError

# A JSON escape takes six characters, and a line holds a summary too.
_MAX_LINE = 7 * rows.MAX_DOCUMENT_CHARACTERS
_UNDECODED = re.compile("[\udc80-\udcff]")
_HEADER_SEARCH_LINES = 20


def lines(
    path: Path, encoding: str, newline: str | None = None, longest: int = _MAX_LINE
) -> Iterator[str]:
    """The lines of a plain or gzipped file, with their ends, in pieces of at most `longest`."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(
            path, "rt", encoding=encoding, errors="surrogateescape", newline=newline
        ) as file:
            while line := file.readline(longest):
                if len(line) == _MAX_LINE:
                    raise rows.too_long(f"{path}:{number}")
                if "\0" in line:
                    raise UserError(
                        f"{path}:{number}: holds a NUL character; if the file is UTF-16, "
                        "pass --encoding=utf-16"
                    )
                if _UNDECODED.search(line):
                    raise _not_decoded(f"{path}:{number}", encoding)
                yield line.removeprefix("\ufeff")
                number += line.endswith(("\n", "\r"))
    except UnicodeError:
        raise _not_decoded(f"{path}:{number}", encoding) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path}:{number}: the file is cut short or damaged ({error})") from None


def _not_decoded(place: str, encoding: str) -> UserError:
    return UserError(f"{place}: not {encoding} text; name its encoding with --encoding")


def read_json(path: Path, reading: Reading) -> Iterator[Row]:
    """JSON Lines, or one JSON array of records."""
    known: dict[tuple[str, ...], Fields] = {}
    for place, record in _json_records(path, reading.options.encoding):
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected a JSON object, found {type(record).__name__}")
        names = tuple(record)
        if names not in known:
            known = {names: Fields.find(names, reading, place)}
        yield known[names].row(record, place)


def _json_records(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    if _first_character(path, encoding) == "[":
        yield from _json_array(path, encoding)
        return
    for number, line in enumerate(lines(path, encoding), 1):
        if line.strip():
            try:
                yield f"{path}:{number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise UserError(f"{path}:{number}: not one JSON object a line ({cause})") from None


def _pieces(path: Path, encoding: str) -> Iterator[str]:
    """A file in short pieces: a JSON array is often one line of any length."""
    return lines(path, encoding, longest=1 << 16)


def _first_character(path: Path, encoding: str) -> str:
    return next((piece.strip()[0] for piece in _pieces(path, encoding) if piece.strip()), "")


def _json_array(path: Path, encoding: str) -> Iterator[tuple[str, Any]]:
    records = ijson.sendable_list()
    parser = ijson.items_coro(records, "item", use_float=True)
    line, pending = 1, 0
    try:
        for piece in _pieces(path, encoding):
            parser.send(piece.encode())
            pending = 0 if records else pending + len(piece)
            if pending > _MAX_LINE:
                raise rows.too_long(f"{path}:{line}")
            yield from ((f"{path}:{line}", record) for record in records)
            records.clear()
            line += piece.endswith("\n")
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{path}:{line}: not a JSON array ({cause})") from None
    finally:
        with contextlib.suppress(ijson.JSONError):  # the reader may stop half way
            parser.close()


def read_table(path: Path, reading: Reading) -> Iterator[Row]:
    """CSV or TSV, with a header that may stand below a title."""
    csv.field_size_limit(_MAX_LINE)
    encoding = reading.options.encoding
    skipped, delimiter, header = _find_header(path, reading)
    fields = Fields.find(header, reading, f"{path}:{skipped + 1}")

    def body() -> Iterator[str]:
        return itertools.islice(lines(path, encoding, newline=""), skipped + 1, None)

    # Tab-separated files are often written with no quoting, so that a quote mark is just text.
    plain = delimiter == "\t" and not _is_quoted(body(), len(header))
    quoting: Any = csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL
    reader = csv.reader(
        body(), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=not plain
    )
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    while True:
        place = f"{path}:{skipped + 2 + reader.line_num}"
        try:
            cells = next(reader, None)
        except csv.Error as error:
            raise UserError(f"{place}: broken quoting ({error})") from None
        if cells is None:
            return
        if not "".join(cells).strip() or cells == header:
            continue
        if len(cells) < width or "".join(cells[len(header) :]).strip():
            raise UserError(f"{place}: {len(cells)} fields, but the header has {len(header)}")
        yield fields.row(dict(zip(header, cells, strict=False)), place)


def _is_quoted(body: Iterator[str], width: int) -> bool:
    """False if a quoted field is followed by more text, as in an article that opens with speech."""
    whole_field = re.compile(r'"(?:[^"]|"")*+"')
    for line in body:
        cells = line.rstrip("\r\n").split("\t")
        if len(cells) != width and line.strip():
            return True
        quoted = (whole_field.match(cell) for cell in cells)
        if any(match and match.end() < len(match.string) for match in quoted):
            return False
    return True


def _find_header(path: Path, reading: Reading) -> tuple[int, str, list[str]]:
    """The lines above the header, the delimiter, and the header's names."""
    top = itertools.islice(lines(path, reading.options.encoding, newline=""), _HEADER_SEARCH_LINES)
    wanted = [name for part in rows.USUAL_NAMES for name in rows.wanted_names(part, reading)]
    candidates = [
        (
            number,
            delimiter,
            next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)),
        )
        for number, line in enumerate(top)
        if line.strip()
        for delimiter in ",\t;|"
    ]
    if not candidates:
        raise UserError(f"{path}: no header row")
    known = {
        id(cells): len(rows.matching(cells, [*wanted, "references", "id"]))
        for *_, cells in candidates
    }
    if any(known.values()):
        return max(candidates, key=lambda candidate: known[id(candidate[2])])
    return max(candidates[:4], key=lambda candidate: len(candidate[2]))


def _whole(path: Path, encoding: str) -> str:
    parts, size = [], 0
    for line in _pieces(path, encoding):
        parts.append(line)
        size += len(line)
        if size > rows.MAX_DOCUMENT_CHARACTERS:
            raise rows.too_long(str(path))
    return "".join(parts)


def read_story(path: Path, reading: Reading) -> Iterator[Row]:
    """A CNN/DailyMail story: paragraphs, then each highlight after an `@highlight` line."""
    article, *highlights = re.split(r"(?m)^@highlight\s*$", _whole(path, reading.options.encoding))
    paragraphs = [line.strip() for line in article.splitlines() if line.strip()]
    summary = [" ".join(highlight.split()) for highlight in highlights]
    yield make_row(str(path), path.stem, paragraphs, [summary])


def read_plain(path: Path, reading: Reading) -> Iterator[Row]:
    """A text file that is one article."""
    if "summary" in reading.needs:
        raise UserError(f"{path}: a plain text file has no summary; only summarize reads it")
    yield make_row(str(path), path.name, _whole(path, reading.options.encoding))


def read_parallel(path: Path, reading: Reading) -> Iterator[Row]:
    """X.source, with line N of X.target and of any X.target* or X.ref* summarizing its line N."""
    stem = glob.escape(path.name[: path.name.lower().rindex(".source")])
    others = [f for end in ("target", "ref") for f in sorted(path.parent.glob(f"{stem}.{end}*"))]
    others = [f for f in others if re.search(r"\.(target|ref)[._-]?\d*(\.gz)?$", f.name)]
    if "summary" not in reading.needs:
        others = []
    elif not others:
        raise UserError(f"{path}: no .target file beside it")
    files = [path, *others]
    streams = [lines(file, reading.options.encoding) for file in files]
    for number, group in enumerate(itertools.zip_longest(*streams), 1):
        if None in group:
            if any(line and line.strip() for line in group):
                raise UserError(
                    f"{files[group.index(None)]} ends before line {number} of the others"
                )
            continue
        article, *summaries = (line.strip() for line in group)
        yield make_row(f"{path}:{number}", None, article, summaries)
