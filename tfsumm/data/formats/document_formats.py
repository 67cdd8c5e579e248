"""Reads documents: PDF, Word, HTML, captions and e-mail. Each file is one article."""

import pkgutil
from pathlib import Path

from tfsumm.data import rows
from tfsumm.errors import UserError

MAX_FILE_BYTES = 200 * 2**20  # pictures and all
MAX_MARKUP_BYTES = 30 * 2**20  # a parser holds many times as much in memory
CAPTIONS = ("vtt", "srt")
# Each gives a file's lines. They are named, as most import a library of the `documents` extra.
READERS = {
    "pdf": "pdf_format:read",
    "docx": "word_format:read",
    "eml": "mail_format:read",
    **dict.fromkeys(["html", "htm"], "html_format:read"),
    **dict.fromkeys(CAPTIONS, "caption_format:read"),
}


def kind_of(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def text_of(path: Path, encoding: str) -> str:
    kind, lines, size = kind_of(path), [], 0
    if path.suffix.lower() == ".gz":
        raise UserError(f"{path}: a document cannot be read while it is gzipped; unpack it")
    limit = MAX_FILE_BYTES if kind in ("pdf", "docx", "eml") else MAX_MARKUP_BYTES
    refuse_past(path.stat().st_size, limit, path, "has")
    try:
        read = pkgutil.resolve_name(f"{__package__}.{READERS[kind]}")
        for line in filter(str.strip, read(path, encoding)):
            lines.append(line.rstrip())
            if (size := size + len(line)) > rows.MAX_DOCUMENT_CHARACTERS:
                raise rows.too_long(str(path))
    except (UserError, OSError):
        raise
    except ImportError:
        raise UserError(f"{path}: reading it needs tfsumm's `documents` extra") from None
    except Exception as error:  # each library raises kinds of its own
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise UserError(f"{path}: not a .{kind} file that can be read ({cause})") from None
    return "\n".join(lines)


def refuse_past(size: int, limit: int, path: Path, verb: str = "unpacks to") -> None:
    if size > limit:
        raise UserError(f"{path} {verb} over {limit >> 20} MB, which is the limit")
