"""Accepts a researcher's own code in a run: rewards, schedules and Keras callbacks.

A run folder records no code. Code is imported only when a command or a call names it.
"""

import dataclasses
import functools
import hashlib
import inspect
import pkgutil
import re
import types
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.errors import UserError
from tfsumm.options.train_config import TrainConfig
from tfsumm.options.training import SUPPORT_REWARD, ObjectiveOptions
from tfsumm.storage.run_folder import RunFolder

Schedule = Callable[[float], float]
_SCHEDULES, _RECORD = ("zeta", "eta"), "schedules.json"


@dataclass(frozen=True)
class Hooks:
    rewards: Mapping[str, Callable] = dataclasses.field(default_factory=dict)  # by --reward's names
    schedules: Mapping[str, Schedule] = dataclasses.field(default_factory=dict)
    callbacks: Sequence[Any] = ()

    def record(self, folder: RunFolder) -> None:
        if self.schedules:
            files.write_json(folder.prepared / _RECORD, self._sampled())

    def refuse_missing(self, config: TrainConfig, folder: RunFolder) -> None:
        """Refuses to resume a run without the functions that it began with."""
        for name in config.objective.text_rewards:
            if name != SUPPORT_REWARD and name not in self.rewards:
                raise UserError(f"This run has --reward={name}; give that again to resume it")
        path = folder.prepared / _RECORD
        before, now = files.read_json(path) if path.is_file() else {}, self._sampled()
        for name in (name for name in _SCHEDULES if before.get(name) != now.get(name)):
            raise UserError(
                f"This run began with another schedule for {name}, and must resume with it"
            )

    def _sampled(self) -> dict[str, list[float]]:
        schedules = self.schedules.items()
        return {name: [round(float(f(k / 10)), 6) for k in range(11)] for name, f in schedules}


def taken_from(given: Mapping[str, Any]) -> tuple[dict[str, Any], Hooks]:
    """Splits `given` into plain options and the code that was among them."""
    plain = dict(given)
    rewards: dict[str, Callable] = {}
    schedules = {name: plain.pop(name) for name in _SCHEDULES if name in plain}
    for name, schedule in schedules.items():
        progress = np.linspace(0, 1, 101).tolist()
        values = list(map(schedule, progress)) if callable(schedule) else [-1]
        if not all(0 <= value <= 1 for value in values):
            raise UserError(
                f"{name}= must be a function from progress, 0 to 1, to a weight, 0 to 1"
            )
        if name == "eta":  # these decide whether the step has a self-critic term
            plain["eta_start"] = plain["eta_end"] = float(max(values))
    if "reward" in plain:
        listed = [plain["reward"]] if callable(plain["reward"]) else plain["reward"]
        if not isinstance(listed, str):
            plain["reward"] = [_named(hook, rewards) if callable(hook) else hook for hook in listed]
        for name in ObjectiveOptions(reward=plain["reward"]).text_rewards:
            if name != SUPPORT_REWARD and name not in rewards:
                rewards[name] = _imported(name)
    callbacks = tuple(plain.pop("callbacks", ()))
    return plain, Hooks(rewards, schedules, callbacks)


def digest(given: Mapping[str, Any]) -> str:
    """Hashes the code of any reward or schedule in `given`, or returns "" if there is none."""
    hooks = taken_from(given)[1]
    if not (functions := [*hooks.rewards.values(), *hooks.schedules.values()]):
        return ""
    return f"_{hashlib.sha256(repr(_contents(functions, set())).encode()).hexdigest()[:6]}"


def _contents(value: Any, met: set[int]) -> Any:
    """Returns `value` as plain data.

    A function becomes its code, and whatever it names in its own module.
    """
    if isinstance(value, str | bytes | float | int | re.Pattern | None):
        return value
    if isinstance(value, set | frozenset):
        return sorted(repr(_contents(element, met)) for element in value)
    if isinstance(value, list | tuple | dict):
        items = [*value, *value.values()] if isinstance(value, dict) else value
        return [_contents(element, met) for element in items]
    parts: Any = type(value).__name__
    if isinstance(value, types.CodeType):
        parts = [value.co_code, value.co_names, value.co_consts]
    elif isinstance(value, types.FunctionType) and id(value) not in met:
        met.add(id(value))
        named = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        home = inspect.getmodule(value)
        plain_values = [
            named_value
            for named_value in named
            if not callable(named_value) or inspect.getmodule(named_value) is home
        ]
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, value.__kwdefaults__, plain_values, cells]
    elif isinstance(value, functools.partial):
        parts = [value.func, value.args, value.keywords]
    elif not isinstance(value, type) and callable(value) and id(value) not in met:
        met.add(id(value))
        owner = getattr(value, "__self__", value)  # a method, or an object that can be called
        plain = [v for v in getattr(owner, "__dict__", {}).values() if not callable(v)]
        parts = [plain, list(filter(inspect.isfunction, vars(type(owner)).values()))]
    return _contents(parts, met)


def _names_in(code: types.CodeType) -> list[str]:
    inner = filter(inspect.iscode, code.co_consts)
    return [*code.co_names, *(name for inner_value in inner for name in _names_in(inner_value))]


def _named(function: Callable, rewards: dict[str, Callable]) -> str:
    """Adds `function` to `rewards`, under the name that --reward would give it."""
    name = f"{function.__module__}:{getattr(function, '__name__', type(function).__name__)}"
    name += f"_{len(rewards) + 1}" * (name in rewards)  # every lambda has the same name
    rewards[name] = function
    return name


def _imported(name: str) -> Callable:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"--reward={name} cannot be imported: {error}") from None
    if not callable(function):
        raise UserError(f"--reward={name} is not a function")
    return function
