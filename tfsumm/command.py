"""Provides what every command shares: help, logging and one-line errors."""

import dataclasses
import gc
import itertools
import logging
import os
import re
import sys
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from tfsumm import files
from tfsumm.errors import Interrupted, ServerError, TrainingError, UserError
from tfsumm.options import flagfiles
from tfsumm.options.declaration import Options, flag_fields
from tfsumm.options.declaration import show as as_typed


def run(
    description: str | None,
    groups: Sequence[type[Options]],
    main: Callable[[dict[str, Any]], None],
    usual: Mapping[str, str] | None = None,
    unlisted: Collection[str] = (),
) -> None:
    """Parses the command line and calls `main` with the options that were given.

    --help shows the flags that `usual` names under each of its headings. --helpfull adds the rest,
    but for the `unlisted` ones, which are taken so that one flagfile can serve several commands.
    """
    # Tables quote the user's text, which the terminal's encoding may not hold.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.stderr = _Diagnostics(sys.stderr)
    log = logging.getLogger("tfsumm")
    handler = logging.StreamHandler()
    handler.setFormatter(_PrintableLines())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        if asked := {"-h", "--help", "--helpfull", "--helpshort"} & set(sys.argv[1:]):
            print(_help(description or "", groups, usual or {}, unlisted, "--helpfull" in asked))
        else:
            given = flagfiles.parse(sys.argv[1:], groups)
            for group in groups:
                group.pick(given)
            main(given)
        sys.stdout.flush()
    except BrokenPipeError:  # the results' reader, such as `head`, has all that it wants
        _discard(sys.stdout)
    except (UserError, ServerError, OSError) as error:
        _fail(f"error: {error}", 2)
    except TrainingError as error:
        _fail(f"error: {error}", 1)
    except Interrupted as error:
        _fail(str(error), 128 + error.signal_number)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
    finally:
        gc.freeze()  # or the interpreter would search TensorFlow's objects for cycles as it exits


class _Diagnostics:
    """Standard error, wrapped so that work goes on after its reader has left, as `head` does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except BrokenPipeError:
            _discard(self._stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def guard(flag: str, output: str, *reads: str | Path) -> None:
    """Refuses an `output` that would take the place of one of `reads`, or of a flagfile."""
    if output:
        every = [*reads, *flagfiles.paths(sys.argv[1:])]
        files.refuse_overwriting(flag, Path(output).expanduser(), every)


def guard_all(outputs: Mapping[str, str], *reads: str | Path) -> None:
    """Applies `guard` to each flag's output, and refuses two flags that name one file."""
    destinations = [Path(output).expanduser().resolve() for output in outputs.values() if output]
    if len(set(destinations)) < len(destinations):
        raise UserError(f"--{' and --'.join(outputs)} name the same file")
    for flag, output in outputs.items():
        guard(flag, output, *reads)


def show(text: str) -> None:
    """Prints text that quotes the user's."""
    print(_printable(text))


def _printable(text: str) -> str:
    """Spells out the control characters that a terminal would obey."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda regex_match: f"\\u{ord(regex_match[0]):04x}", text)


class _PrintableLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _printable(super().format(record))


def require(given: Mapping[str, Any], *names: str) -> None:
    for name in names:
        if not given.get(name):
            raise UserError(f"--{name} is required; see --help")


def _fail(message: str, status: int) -> None:
    print(_printable(" ".join(message.splitlines())), file=sys.stderr)
    sys.exit(status)


def _help(
    description: str,
    groups: Sequence[type[Options]],
    usual: Mapping[str, str],
    unlisted: Collection[str],
    is_full: bool,
) -> str:
    fields = {field.name: field for group in groups for field in flag_fields(group)}
    sections = {heading: names.split() for heading, names in usual.items()}
    rest = fields.keys() - {*unlisted, *itertools.chain(*sections.values())}
    for group in groups if is_full or not usual else ():
        heading = (group.__doc__ or "").splitlines()[0]
        sections[heading] = [field.name for field in flag_fields(group) if field.name in rest]
    lines = [description.strip(), "", "--flagfile=FILE reads flags, one a line. Later flags win."]
    for heading, names in sections.items():
        if names:
            lines += ["", heading, *(line for name in names for line in _described(fields[name]))]
    if usual and rest and not is_full:
        lines += ["", f"--helpfull shows {len(rest)} more flags."]
    return "\n".join(lines)


def _described(field: dataclasses.Field) -> list[str]:
    text = field.metadata["help"]
    flag = as_typed(field.name, "" if field.default is None else field.default)
    if field.metadata["choices"]:
        text += f" From: {', '.join(field.metadata['choices'])}."
    if isinstance(field.default, bool):  # its help says what it does when on
        flag = f"--[no]{field.name}"
        text += f" Default: {'on' if field.default else 'off'}."
    indent = " " * 6
    return [f"  {flag}", *textwrap.wrap(text, 100, initial_indent=indent, subsequent_indent=indent)]
