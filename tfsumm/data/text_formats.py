"""Readers of stories, parallel lines and plain files."""

import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from tfsumm.data import rows, text_lines
from tfsumm.data.rows import Reading, Row, make_row
from tfsumm.errors import UserError


def _whole(path: Path, encoding: str) -> str:
    if (text := text_lines.whole(path, encoding)) is None:
        raise rows.too_long(str(path))
    return text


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
    lines = _whole(path, reading.options.encoding).rstrip().split("\n")
    yield make_row(str(path), path.name, "\n".join(map(str.rstrip, lines)))


def summary_files(path: Path) -> list[Path]:
    """The X.target* and X.ref* beside an X.source."""
    if ".source" not in path.name.lower():
        return []
    stem = glob.escape(path.name[: path.name.lower().rindex(".source")])
    others = [f for end in ("target", "ref") for f in sorted(path.parent.glob(f"{stem}.{end}*"))]
    return [f for f in others if re.search(r"\.(target|ref)[._-]?\d*(\.gz)?$", f.name)]


def _parallel_lines(path: Path, encoding: str) -> Iterator[str]:
    """A lone carriage return ends a line only in a file that has no other line ends."""
    has_feeds = any(piece.endswith("\n") for piece in text_lines.pieces(path, encoding, "\n"))
    every = text_lines.lines(path, encoding, "\n" if has_feeds else "\r")
    return (line.replace("\r", " ") for line in every)


def read_parallel(path: Path, reading: Reading) -> Iterator[Row]:
    """X.source, with line N of each of its `summary_files` summarizing its line N."""
    others = summary_files(path)
    if "summary" not in reading.needs:
        others = []
    elif not others:
        raise UserError(f"{path}: no .target file beside it")
    files = [path, *others]
    streams = [_parallel_lines(file, reading.options.encoding) for file in files]
    for number, group in enumerate(itertools.zip_longest(*streams), 1):
        if None in group:
            if any(line and line.strip() for line in group):
                raise UserError(
                    f"{files[group.index(None)]} ends before line {number} of the others"
                )
            continue
        article, *summaries = (line.strip() for line in group)
        yield make_row(f"{path}:{number}", None, article, summaries)
