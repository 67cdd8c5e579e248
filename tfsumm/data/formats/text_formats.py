"""Reads CNN/DailyMail stories, parallel lines, and files that are one document."""

import glob
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from tfsumm.data import rows
from tfsumm.data.formats import conversation_files, document_formats, text_lines
from tfsumm.data.rows import Reading, Row, make_row
from tfsumm.errors import UserError

_FRONT_MATTER = re.compile(r"(?s)\A(---|\+\+\+) *\n[\w-]+ ?[:=].*?\n\1 *(?:\n+|\Z)")
_SUMMARY_FOLDERS = ("summaries", "summary")


def _whole(path: Path, encoding: str) -> str:
    if (text := text_lines.whole(path, encoding)) is None:
        raise rows.too_long(str(path))
    return text


def read_story(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads a CNN/DailyMail story: paragraphs, and then each highlight after an
    `@highlight` line.
    """
    article, *highlights = re.split(r"(?m)^@highlight\s*$", _whole(path, reading.options.encoding))
    paragraphs = [line.strip() for line in article.splitlines() if line.strip()]
    summary = [" ".join(highlight.split()) for highlight in highlights]
    yield make_row(str(path), path.stem, paragraphs, [summary])


def read_document(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads a file that is one article.

    Its summary is the file of the same name in a folder of summaries.
    """
    summaries = paired_summaries(path) if "summary" in reading.needs else []
    if "summary" in reading.needs and not summary_folder(path):
        raise UserError(
            f"{path}: a document has no summary, unless a folder named summaries lies beside its "
            "folder; without one, only summarize reads it"
        )
    encoding = reading.options.encoding
    article, *texts = (_document_text(file, encoding) for file in (path, *summaries))
    yield make_row(str(path), path.name, article, texts)


def _document_text(path: Path, encoding: str) -> str:
    if document_formats.kind_of(path) in document_formats.READERS:
        return document_formats.text_of(path, encoding)
    if document_formats.kind_of(path) == "json":
        return conversation_files.read(path, encoding)
    text = _whole(path, encoding)
    if document_formats.kind_of(path) == "md":
        text = _FRONT_MATTER.sub("", text)
    return "\n".join(map(str.rstrip, text.rstrip().split("\n")))


def read_summary_lines(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads each line as a prediction. A blank line is an empty prediction."""
    for number, line in enumerate(_parallel_lines(path, reading.options.encoding), 1):
        yield make_row(f"{path}:{number}", None, "", [line])


def is_summary_folder(folder: Path) -> bool:
    return folder.name.lower() in _SUMMARY_FOLDERS


def summary_folder(document: Path) -> Path | None:
    """Returns the folder that has the summaries of the documents in `document`'s own."""
    document_folder = document.absolute().parent
    for folder in (
        document_folder,
        document_folder.parent,
    ):  # the documents may be divided by split or by topic
        for name in itertools.chain(_SUMMARY_FOLDERS, map(str.title, _SUMMARY_FOLDERS)):
            if (beside := folder.parent / name).is_dir() and not is_summary_folder(folder):
                return beside / document_folder.relative_to(folder)
    return None


def paired_summaries(document: Path) -> list[Path]:
    folder, kinds = summary_folder(document), ("txt", "md", *document_formats.READERS)
    stems = [document.stem]
    if document_formats.kind_of(document) in document_formats.CAPTIONS:  # as in talk.en-GB.vtt
        stems.append(re.sub(r"\.[a-z]{2,3}(-\w+)*$", "", document.stem))
    candidate_paths = (
        ([folder / f"{stem}.{kind}" for kind in kinds] for stem in stems) if folder else ()
    )
    return next(filter(None, (list(filter(Path.is_file, paths)) for paths in candidate_paths)), [])


def summary_files(path: Path) -> list[Path]:
    """Returns the X.target* and X.ref* beside an X.source, or a document's own."""
    if ".source" not in path.name.lower():
        return paired_summaries(path)
    stem = glob.escape(path.name[: path.name.lower().rindex(".source")])
    others = [f for end in ("target", "ref") for f in sorted(path.parent.glob(f"{stem}.{end}*"))]
    return [f for f in others if re.search(r"\.(target|ref)[._-]?\d*(\.gz)?$", f.name)]


def _parallel_lines(path: Path, encoding: str) -> Iterator[str]:
    """Yields a file's lines.

    A lone carriage return ends one only if the file has no other line ends.
    """
    has_feeds = any(chunk.endswith("\n") for chunk in text_lines.chunks(path, encoding, "\n"))
    every = text_lines.lines(path, encoding, "\n" if has_feeds else "\r")
    return (line.replace("\r", " ") for line in every)


def read_parallel(path: Path, reading: Reading) -> Iterator[Row]:
    """Reads X.source, whose line N is summarized by line N of each of its `summary_files`."""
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
