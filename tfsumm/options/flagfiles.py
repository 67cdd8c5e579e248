"""Turns command lines and flagfiles into option values, with absl."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, flag_fields, value_type

SHIPPED = Path(__file__).parent.parent / "configs"
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_string,
}


def parse(arguments: Sequence[str], groups: Sequence[type[Options]]) -> dict[str, Any]:
    """Returns the options that `arguments` give, in the order given. Defaults are left out."""
    values = flags.FlagValues()
    for group in groups:
        for field in flag_fields(group):
            repeats = field.metadata.get("repeats")
            define = flags.DEFINE_multi_string if repeats else _DEFINERS[value_type(field)]
            define(field.name, None, field.metadata["help"], flag_values=values)
    expanded = [argument for argument in _expand(arguments, ()) if isinstance(argument, str)]
    try:
        leftovers = values(["tfsumm", *expanded])[1:]
    except flags.Error as error:
        raise UserError(" ".join(str(error).split())) from None
    if leftovers:
        raise UserError(f"Unexpected argument {leftovers[0]!r}; flags look like --name=value")

    given: dict[str, Any] = {}
    for argument in expanded:
        name = argument.lstrip("-").partition("=")[0]
        name = name if name in values else name.removeprefix("no")
        if argument.startswith("-") and name in values and values[name].present:
            give(given, name, values[name].value)
    return given


def paths(arguments: Sequence[str]) -> list[Path]:
    """Returns the flagfiles that `arguments` read."""
    return [argument for argument in _expand(arguments, ()) if isinstance(argument, Path)]


def give(given: dict[str, Any], name: str, value: Any) -> None:
    """Sets an option. A phase's length in steps replaces one in epochs, and the reverse."""
    phase, _, unit = name.rpartition("_")
    if other := {"steps": "epochs", "epochs": "steps"}.get(unit):
        given.pop(f"{phase}_{other}", None)
    given[name] = value


def _expand(arguments: Sequence[str], parents: tuple[Path, ...]) -> Iterator[str | Path]:
    """Yields the arguments, replacing each --flagfile with its path and then its contents."""
    remaining = iter(arguments)
    for argument in remaining:
        name, equals, value = argument.partition("=")
        if name not in ("--flagfile", "-flagfile"):
            yield argument
            continue
        path = _find(value if equals else next(remaining, ""), parents)
        if path in parents:
            raise UserError(f"{path} includes itself")
        yield path
        yield from _expand(_read(path), (*parents, path))


def _find(name: str, parents: tuple[Path, ...]) -> Path:
    """Looks beside the including file, in the working folder, then among the shipped files."""
    path = Path(name).expanduser()
    candidates = [parent.parent / path for parent in parents[-1:]]
    candidates += [path, SHIPPED / name.removeprefix("configs/")]
    for candidate in candidates:
        if candidate.is_file():
            return candidate.resolve()
    shipped = ", ".join(sorted(file.name for file in SHIPPED.glob("*.cfg")))
    raise UserError(f"No flagfile {name!r}. These come with tfsumm: {shipped}")


def _read(path: Path) -> list[str]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text") from None
    arguments = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "//")):
            continue
        name, _, value = line.partition("=")
        if not line.startswith("--") or len(name.split()) > 1 or name != name.strip():
            raise UserError(f"{path}:{number}: expected --name=value, found {line!r}")
        if value.startswith(("'", '"')) or " #" in value or "\t#" in value:
            raise UserError(
                f"{path}:{number}: quotes and trailing comments would become part of the value"
            )
        arguments.append(line)
    return arguments
