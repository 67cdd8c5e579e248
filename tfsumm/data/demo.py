"""Builds the `demo:` corpora from the docstrings of installed packages, which are parsed and never
imported.

The article is a definition's name and its docstring's body; the summary is the first line.
"""

import ast
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import sysconfig
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from tfsumm.data.rows import article_hash
from tfsumm.errors import UserError
from tfsumm.progress import progress

_PACKAGES = {"tensorflow": ("tensorflow", "keras"), "numpy": ("numpy",), "stdlib": ()}
_SKIPPED_FOLDERS = {"test", "tests", "idle_test", "site-packages", "dist-packages", "include"}
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAX_ARTICLE_WORDS = 200


def demo_folder(name: str) -> Path:
    """Returns the folder of the corpus's split files, made at first use."""
    if name not in _PACKAGES:
        raise UserError(f"No corpus demo:{name}; choose from {', '.join(_PACKAGES)}")
    packages = _PACKAGES[name]
    versions = [importlib.metadata.version(p) for p in packages] or [platform.python_version()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfsumm"
    folder = cache / f"demo-{name}-{'-'.join(versions)}"
    if folder.is_dir():
        return folder

    splits: dict[str, list[str]] = {"train": [], "validation": [], "test": []}
    for number, (summary, article) in enumerate(_pairs(name).items()):
        # Whole first lines are unique, so no test summary is also a training summary.
        share = hashlib.sha256(summary.encode()).digest()[0] / 256
        held = 0.05 if name == "tensorflow" else 0.15
        split = "test" if share < held else "validation" if share < 2 * held else "train"
        splits[split].append(json.dumps({"id": number, "article": article, "summary": summary}))
    cache.mkdir(parents=True, exist_ok=True)
    partial = Path(tempfile.mkdtemp(dir=cache))
    for split, lines in splits.items():
        (partial / f"{split}.jsonl").write_text("\n".join(lines) + "\n")
    try:
        partial.rename(folder)
    except OSError:  # another process made it first
        shutil.rmtree(partial)
    return folder


def _pairs(name: str) -> dict[str, str]:
    """Maps each summary to its article."""
    pairs: dict[str, str] = {}
    for path in progress(list(_source_files(name)), f"making demo:{name}", "file"):
        for definition, docstring in _docstrings(path):
            first, _, body = docstring.partition("\n\n")
            words = body.split()[:_MAX_ARTICLE_WORDS]
            is_sentence = "\n" not in first and first.endswith(".") and first[0].isupper()
            if is_sentence and 3 <= len(first.split()) <= 20 and len(words) >= 8:
                spoken = re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|_+", " ", definition).strip()
                article = f"{spoken}: {' '.join(words)}"
                if (first + article).isprintable():
                    pairs.setdefault(first, article)
    # An article that stood twice could fall into two splits.
    unique = {article_hash(article): summary for summary, article in pairs.items()}
    return {summary: pairs[summary] for summary in unique.values()}


def _source_files(name: str) -> Iterator[Path]:
    module_specs = [importlib.util.find_spec(package) for package in _PACKAGES[name]]
    roots = [
        Path(module_spec.origin).parent
        for module_spec in module_specs
        if module_spec and module_spec.origin
    ]
    for root in roots or [Path(sysconfig.get_paths()["stdlib"])]:
        for folder, subfolders, files in os.walk(root):
            subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
            yield from (Path(folder, file) for file in sorted(files) if file.endswith(".py"))


def _docstrings(path: Path) -> Iterator[tuple[str, str]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            pending: list[ast.stmt] = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return
    for node in pending:
        if isinstance(node, _DEFINITIONS):
            pending.extend(node.body)
            if docstring := ast.get_docstring(node):
                yield node.name, docstring
