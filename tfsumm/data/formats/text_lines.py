"""Reads a text file's lines, and checks them as it goes."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import webencodings

from tfsumm.data import rows
from tfsumm.errors import UserError

# A JSON escape takes six characters, and a line holds a summary too.
MAX_LINE = 7 * rows.MAX_DOCUMENT_CHARACTERS


def lines(
    path: Path, encoding: str, newline: str | None = None, longest: int = MAX_LINE
) -> Iterator[str]:
    """Yields the lines of a plain or gzipped file, with their ends, in chunks of at
    most `longest`.
    """
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(path, "rt", encoding=encoding_name(encoding), newline=newline) as file:
            while line := file.readline(longest):
                if len(line) == MAX_LINE:
                    raise rows.too_long(f"{path}:{number}")
                if "\0" in line:
                    raise UserError(
                        f"{path}:{number}: holds a NUL character; if the file is UTF-16, "
                        "pass --encoding=utf-16"
                    )
                yield line
                number += line.endswith(("\n", "\r"))
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # it lies in a block that was read ahead
            number += error.object.count(b"\n", 0, error.start)
        raise UserError(
            f"{path}:{number}: not {encoding} text; name its encoding with --encoding, "
            "such as cp1252 or utf-16"
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path}:{number}: the file is cut short or damaged ({error})") from None


def encoding_name(encoding: str) -> str:
    """Returns Python's name for `encoding`.

    For UTF-8 it is the variant that drops a byte-order mark.
    """
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def declared_encoding(label: str) -> str:
    """Reads a page's or a mail's label as browsers do, to whom `iso-8859-1` is Windows's 1252."""
    listed = webencodings.lookup(label)
    return listed.codec_info.name if listed else label


def chunks(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    """Yields a file in short chunks, because a line may be of any length."""
    return lines(path, encoding, newline, longest=1 << 16)


def whole(path: Path, encoding: str, limit: int = rows.MAX_DOCUMENT_CHARACTERS) -> str | None:
    """Returns the file's text, or None if it has more than `limit` characters."""
    parts, size = [], 0
    for chunk in chunks(path, encoding):
        parts.append(chunk)
        size += len(chunk)
        if size > limit:
            return None
    return "".join(parts)
