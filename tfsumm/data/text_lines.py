"""A text file's lines, checked as they are read."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfsumm.data import rows
from tfsumm.errors import UserError

# A JSON escape takes six characters, and a line holds a summary too.
MAX_LINE = 7 * rows.MAX_DOCUMENT_CHARACTERS
_UNDECODED = re.compile("[\udc80-\udcff]")


def lines(
    path: Path, encoding: str, newline: str | None = None, longest: int = MAX_LINE
) -> Iterator[str]:
    """The lines of a plain or gzipped file, with their ends, in pieces of at most `longest`."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    number = 1
    try:
        with opener(
            path, "rt", encoding=encoding, errors="surrogateescape", newline=newline
        ) as file:
            while line := file.readline(longest):
                if len(line) == MAX_LINE:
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


def pieces(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    """A file in short pieces, as a line may be of any length."""
    return lines(path, encoding, newline, longest=1 << 16)


def whole(path: Path, encoding: str, limit: int = rows.MAX_DOCUMENT_CHARACTERS) -> str | None:
    """The file's text, or None if it has more than `limit` characters."""
    parts, size = [], 0
    for piece in pieces(path, encoding):
        parts.append(piece)
        size += len(piece)
        if size > limit:
            return None
    return "".join(parts)
