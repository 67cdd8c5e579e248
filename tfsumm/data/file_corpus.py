"""Finding a corpus's files, their formats and their splits."""

import glob
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tfsumm.data import binary_formats, text_formats
from tfsumm.data.rows import Reading, Row
from tfsumm.errors import UserError

WHOLE = "all"  # the only split of a corpus that names none
_READERS: dict[str, Callable[[Path, Reading], Iterator[Row]]] = {
    **dict.fromkeys(["jsonl", "ndjson", "json"], text_formats.read_json),
    **dict.fromkeys(["csv", "tsv"], text_formats.read_table),
    **dict.fromkeys(["tfrecord", "tfrecords"], binary_formats.read_tfrecord),
    **dict.fromkeys(["txt", "md"], text_formats.read_plain),
    "parquet": binary_formats.read_parquet,
    "bin": binary_formats.read_bin,
    "story": text_formats.read_story,
    "source": text_formats.read_parallel,
}
_PREFIXES = {"train": ("train",), "validation": ("val", "dev"), "test": ("test",)}


def format_of(path: Path) -> str | None:
    """The format that a file's name gives, past any `.gz` and shard number."""
    name = re.sub(r"(-\d+-of-\d+)?(\.gz)?$", "", path.name.lower())
    extension = name.rpartition(".")[2]
    return extension if "." in name and extension in _READERS else None


def read_file(path: Path, reading: Reading) -> Iterator[Row]:
    return _READERS[format_of(path) or "txt"](path, reading)


def find_files(spec: str, encoding: str) -> dict[str, list[Path]]:
    """The files of each split of a file, a glob or a folder."""
    path = Path(spec).expanduser()
    if path.suffix == ".target" or (not path.exists() and Path(f"{path}.source").is_file()):
        path = Path(f"{str(path).removesuffix('.target')}.source")
    if path.is_dir():
        return _in_folder(path, encoding)
    if path.is_file():
        if not format_of(path) and path.suffix:
            raise UserError(f"{path}: unknown format; tfsumm reads .{', .'.join(_READERS)}")
        return {WHOLE: [path]}
    files = _readable(map(Path, glob.iglob(str(path), recursive=True)))  # noqa: PTH207
    if not files:
        raise UserError(f"No corpus file or folder matches {spec!r}")
    splits = _by_name(files, lambda file: file.name)
    return splits if len(splits) > 1 else {WHOLE: files}


def _readable(paths: Iterator[Path]) -> list[Path]:
    return sorted(p for p in paths if format_of(p) and not p.name.startswith(".") and p.is_file())


def _by_name(files: list[Path], name_of: Callable[[Path], str]) -> dict[str, list[Path]]:
    splits = {
        split: [file for file in files if name_of(file).lower().startswith(prefixes)]
        for split, prefixes in _PREFIXES.items()
    }
    return {split: found for split, found in splits.items() if found}


def _in_folder(folder: Path, encoding: str) -> dict[str, list[Path]]:
    files = _readable(folder.rglob("*"))
    # Notes lie beside data files; they are the corpus only where there is nothing else.
    data = [file for file in files if format_of(file) not in ("txt", "md")]
    if not files:
        raise UserError(f"{folder} holds no corpus file; tfsumm reads .{', .'.join(_READERS)}")
    if not data:
        return {WHOLE: files}
    if splits := _by_name(data, lambda file: file.relative_to(folder).parts[0]):
        return splits
    if (folder / "chunked").is_dir():
        return _in_folder(folder / "chunked", encoding)
    if (folder / "url_lists").is_dir():
        return _by_url(data, folder / "url_lists", encoding) or {WHOLE: data}
    return {WHOLE: data}


def _by_url(stories: list[Path], lists: Path, encoding: str) -> dict[str, list[Path]]:
    """CNN/DailyMail's official splits: a story's name is the SHA-1 of its address."""
    by_hash = {story.stem: story for story in stories}
    splits = {}
    for split, name in (("train", "train"), ("validation", "val"), ("test", "test")):
        if (path := lists / f"all_{name}.txt").is_file():
            urls = (line.strip().encode() for line in text_formats.lines(path, encoding))
            hashes = (hashlib.sha1(url).hexdigest() for url in urls)
            splits[split] = [by_hash[digest] for digest in hashes if digest in by_hash]
    return {split: files for split, files in splits.items() if files}
