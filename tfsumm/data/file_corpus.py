"""Finds a corpus's files, their formats and their splits."""

import collections
import dataclasses
import glob
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tfsumm.data.formats import (
    binary_formats,
    conversation_files,
    document_formats,
    json_format,
    mail_format,
    paper_corpora,
    table_format,
    text_formats,
    text_lines,
    turn_rows,
    workbook_format,
)
from tfsumm.data.rows import Reading, Row, warn_once
from tfsumm.errors import UserError

WHOLE = "all"  # the only split of a corpus that names none
_PLAIN = ("txt", "md", "mbox", "conversation", *document_formats.READERS)  # they hold documents
_READERS: dict[str, Callable[[Path, Reading], Iterator[Row]]] = {
    **dict.fromkeys(["jsonl", "ndjson", "json"], json_format.read_json),
    **dict.fromkeys(["csv", "tsv"], table_format.read_table),
    **dict.fromkeys(["tfrecord", "tfrecords"], binary_formats.read_tfrecord),
    **dict.fromkeys(_PLAIN, text_formats.read_document),
    "xlsx": workbook_format.read_workbook,
    "parquet": binary_formats.read_parquet,
    "arrow": binary_formats.read_arrow,
    "bin": binary_formats.read_bin,
    "story": text_formats.read_story,
    "source": text_formats.read_parallel,
    "mbox": mail_format.read_mailbox,
    "nitf": paper_corpora.read_nitf,
}
_EXTENSIONS = [kind for kind in _READERS if kind not in ("conversation", "nitf")]
_TABLES = ("jsonl", "ndjson", "json", "csv", "tsv", "xlsx", "parquet", "arrow")
_KNOWN = f"tfsumm reads .{', .'.join(_EXTENSIONS)}, DUC's SGML and NITF's .xml"
_SPLIT_WORDS = {"train": "train(ing)?", "validation": "val(id(ation)?)?|dev", "test": "test(ing)?"}
# What lies beside data as a matter of course, and is no loss.
_EXPECTED = re.compile(
    r"(?i)(readme|licen[cs]e|vocab)(\.\w+)?|all_(train|val|test)\.txt|.*\.(target|ref)[._-]?\d*(\.gz)?"
)
# What Hugging Face's `datasets` saves beside a data set's own files.
_DATASETS_OWN = re.compile(r"(state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow")


def _named_format(path: Path) -> str | None:
    """Returns the format that a file's name gives, past any `.gz` and shard number."""
    if kind := paper_corpora.format_of(path):
        return kind
    name = re.sub(r"(-\d+-of-\d+)?(\.gz)?$", "", path.name.lower())
    extension = name.rpartition(".")[2]
    return extension if "." in name and extension in _EXTENSIONS else None


def has_fields(path: Path) -> bool:
    """Returns whether a file may have named fields. A `.txt` may be JSON or a table."""
    without = ("md", "mbox", "bin", "story", "source", "duc", "duc_summary", "nitf")
    return _named_format(path) not in (*without, *document_formats.READERS)


def _format_of(path: Path, reading: Reading) -> str:
    """Returns a file's format.

    A `.txt`, or a file with no extension, is one document unless it is JSON or has a header.
    """
    named = _named_format(path) or "txt"
    if conversation_files.is_conversation(path, reading.options.encoding):
        return "conversation"
    if named != "txt":
        return named
    start = "".join(itertools.islice(text_lines.chunks(path, reading.options.encoding), 3))
    if re.match(r'\s*\[?\s*\{\s*"', start):
        return "json"
    return "tsv" if table_format.is_table(path, reading) else "txt"


def read_files(paths: list[Path], reading: Reading) -> Iterator[Row]:
    """Yields the rows of all the files. A file that is one article gives it its name as an id."""
    names = collections.Counter(path.name for path in paths)
    root = os.path.commonpath(paths) if len(names) < len(paths) else ""
    duc_files = {path for path in paths if paper_corpora.is_duc_summary(path)}
    duc_summaries = paper_corpora.duc_summaries(sorted(duc_files), reading.options.encoding)
    for path in (path for path in paths if path not in duc_files):
        kind, speaker_field = _format_of(path, reading), reading.options.speaker_field
        if kind == "duc":
            rows = paper_corpora.read_duc(path, reading, duc_summaries)
        elif kind == "txt" and reading.needs == ("summary",) and len(paths) == 1:
            rows = text_formats.read_summary_lines(path, reading)
        elif speaker_field and kind in _TABLES:
            turns = _READERS[kind](path, dataclasses.replace(reading, keeps_cells=True))
            rows = turn_rows.joined(turns, speaker_field, path)
        else:
            rows = _READERS[kind](path, reading)
        for row in rows:
            if kind in (*_PLAIN, "story") and names[path.name] > 1:
                inner = path.parent.relative_to(root) / str(row.id)
                row = dataclasses.replace(row, id=inner.as_posix())
            yield row


def find_files(
    location: str, reading: Reading, as_documents: bool = False
) -> dict[str, list[Path]]:
    """Returns the files of each split of a file, a glob or a folder.

    With `as_documents`, names give splits only where they can mean nothing else.
    """
    path = Path(location).expanduser()
    if path.suffix == ".target" or (not path.exists() and Path(f"{path}.source").is_file()):
        path = Path(f"{str(path).removesuffix('.target')}.source")
    if path.is_dir():
        return _in_folder(path, reading, as_documents)
    if path.is_file():
        if not _named_format(path) and path.suffix:
            raise UserError(f"{path}: unknown format; {_KNOWN}")
        return {WHOLE: [path]}
    # A folder that exists is no pattern, whatever brackets its name has.
    base = next((folder for folder in path.parents if folder.is_dir()), Path())
    matches = glob.iglob(str(path.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    matched_files = [base / match for match in matches if (base / match).is_file()]
    root = Path(os.path.commonpath(p.parent for p in matched_files)) if matched_files else path
    if not (files := _readable(matched_files, root, location)):
        raise UserError(f"No corpus file or folder matches {location!r}")
    if as_documents and not _are_splits(files, root):
        return {WHOLE: files}
    splits = _by_name([file for file in files if _format_of(file, reading) not in _PLAIN], root)
    return _noting_others(splits, files, location) if len(splits) > 1 else {WHOLE: files}


def _in_folder(folder: Path, reading: Reading, as_documents: bool) -> dict[str, list[Path]]:
    files = _readable((path for path in folder.rglob("*") if path.is_file()), folder, str(folder))
    if not files:
        raise UserError(f"{folder} holds no corpus file; {_KNOWN}")
    if summaries := list(filter(paper_corpora.is_duc_summary, files)):
        # Every split gets them all, as DUC keeps its summaries apart from its documents.
        documents = [file for file in files if _named_format(file) == "duc"]
        splits = _by_name(documents, folder)
        is_divided = splits and sum(map(len, splits.values())) == len(documents)
        return {k: v + summaries for k, v in (splits if is_divided else {WHOLE: documents}).items()}
    if any(file.suffix == ".arrow" for file in files):
        files = [file for file in files if not _DATASETS_OWN.fullmatch(file.name)]
    # Notes lie beside data files; they are the corpus only where there is nothing else.
    data = [file for file in files if _is_data(file, reading)]
    if not data:
        return _documents(files, folder)
    notes = sorted(file for file in set(files) - set(data) if not _EXPECTED.fullmatch(file.name))
    has_layout = any((folder / name).is_dir() for name in ("url_lists", "chunked"))
    if as_documents and not has_layout and not _are_splits(data, folder):
        if notes:
            raise UserError(
                f"{folder} holds both texts, such as {notes[0].name}, and data files, such as "
                f"{data[0].name}; say which with a glob, such as '{folder}/*{notes[0].suffix}'"
            )
        return {WHOLE: data}
    _pass_over(notes, str(folder), "documents beside data files are taken for notes")
    if (folder / "url_lists").is_dir():
        return _by_url(data, folder / "url_lists", reading.options.encoding) or {WHOLE: data}
    if (folder / "chunked").is_dir():  # See et al.'s chunks repeat the files beside them
        data = [file for file in data if file.parent != folder / "chunked"]
        if not _by_name([file for file in data if file.parent == folder], folder):
            return _in_folder(folder / "chunked", reading, as_documents)
    splits = _by_name(data, folder)
    named = set(itertools.chain(*splits.values()))
    # Among jan.csv and feb.csv, blood_test.csv is one more table.
    leading = any(_split_of(_words(file.relative_to(folder).parts[0])[:1]) for file in named)
    if not splits or (len(splits) == 1 and named != set(data) and not leading):
        return {WHOLE: data}
    return _noting_others(splits, data, str(folder))


def _documents(files: list[Path], root: Path) -> dict[str, list[Path]]:
    """Returns the files that are not other files' summaries, by split.

    Only folders name splits here.
    """
    paired = {text_formats.summary_folder(file) for file in files}
    summaries = [file for file in files if file.absolute().parent in paired]
    used = {
        summary_files for file in files for summary_files in text_formats.paired_summaries(file)
    }
    if summaries and not used:
        folder = summaries[0].parent
        warn_once(f"{folder} has no file's summary, so its files are taken as documents")
        return {WHOLE: files}
    unused = [file for file in summaries if file.absolute() not in used]
    _pass_over(unused, str(root), "they lie among the summaries, and no document has their name")
    files = [file for file in files if file.absolute().parent not in paired]
    folders = _by_name(sorted({file.parent for file in files}), root)
    splits = {
        name: [f for f in files if f.parent in split_folders]
        for name, split_folders in folders.items()
    }
    is_divided = len(splits) > 1 and sum(map(len, splits.values())) == len(files)
    return splits if is_divided and any(paired) else {WHOLE: files}


def _is_data(file: Path, reading: Reading) -> bool:
    try:
        return _format_of(file, reading) not in _PLAIN
    except UserError:  # notes in another encoding; if they are the corpus, reading them says so
        return False


def _readable(paths: Iterable[Path], root: Path, location: str) -> list[Path]:
    """Leaves out hidden files and folders, and what editors and archivers leave behind."""
    visible = sorted(
        path
        for path in paths
        if not any(
            part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(root).parts
        )
    )
    kinds = {p: _named_format(p) for p in visible if not conversation_files.is_slack_list(p)}
    _pass_over([path for path, kind in kinds.items() if not kind], location, _KNOWN)
    return [path for path, kind in kinds.items() if kind]


def _pass_over(files: list[Path], location: str, reason: str) -> None:
    if files := [file for file in files if not _EXPECTED.fullmatch(file.name)]:
        shown = ", ".join(file.name for file in files[:3]) + ", ..." * (len(files) > 3)
        warn_once(f"{location}: passed over {len(files)} file(s) ({shown}): {reason}")


def _noting_others(
    splits: dict[str, list[Path]], files: list[Path], location: str
) -> dict[str, list[Path]]:
    others = sorted(set(files).difference(*splits.values()))
    _pass_over(others, location, f"their names give no split, and others' do ({', '.join(splits)})")
    return splits


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _split_of(words: list[str]) -> list[str]:
    return [
        split
        for split, pattern in _SPLIT_WORDS.items()
        if any(re.fullmatch(f"({pattern})(set|data)?", word) for word in words)
    ]


def _are_splits(files: list[Path], root: Path) -> bool:
    """Returns whether every file names a split, and their names differ in nothing
    else but numbers.
    """
    splits, rests = _by_name(files, root), set()
    for file in files:
        words = _words(file.relative_to(root).parts[0].partition(".")[0])
        rests.add(tuple(word for word in words if not _split_of([word])))
    return len(splits) > 1 and sum(map(len, splits.values())) == len(files) and len(rests) == 1


def _by_name(files: list[Path], root: Path) -> dict[str, list[Path]]:
    """Assigns files to splits.

    The first folder or file name that has a split's name as a whole word decides.
    """
    splits: dict[str, list[Path]] = {split: [] for split in _SPLIT_WORDS}
    for file in files:
        named = (_split_of(_words(part)) for part in file.relative_to(root).parts)
        if unique := next(
            (matching_files for matching_files in named if len(matching_files) == 1), None
        ):
            splits[unique[0]].append(file)
    return {split: split_files for split, split_files in splits.items() if split_files}


def _by_url(stories: list[Path], lists: Path, encoding: str) -> dict[str, list[Path]]:
    """Assigns stories to CNN/DailyMail's official splits.

    A story's name is the SHA-1 of its address.
    """
    by_hash = {story.stem: story for story in stories}
    splits = {}
    for split, name in (("train", "train"), ("validation", "val"), ("test", "test")):
        if (path := lists / f"all_{name}.txt").is_file():
            urls = (line.strip().encode() for line in text_lines.lines(path, encoding))
            hashes = (hashlib.sha1(url).hexdigest() for url in urls)
            splits[split] = [by_hash[digest] for digest in hashes if digest in by_hash]
    return {split: files for split, files in splits.items() if files}
