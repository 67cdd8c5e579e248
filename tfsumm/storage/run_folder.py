"""Manages a run's folder: its lock, its options and its checkpoints. docs/formats.md
describes it.
"""

import contextlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfsumm import files
from tfsumm.data.rows import Row, warn_once
from tfsumm.errors import UserError
from tfsumm.options import chat, flagfiles
from tfsumm.options.declaration import show
from tfsumm.options.train_config import CHAT_FLAGS, TrainConfig
from tfsumm.options.training import PHASES, OperationOptions, RunOptions
from tfsumm.storage import arrays, formats

log = logging.getLogger(__name__)

INITIAL = "initial"  # stands before the phases: the model that a run was given
FINAL = "final"  # stands after them: the model that a run ended with
_OWN_NAMES = ("prepared", "seen.npz", "best", "checkpoints", "tensorboard", "pretrained.npz")
_LENGTHS = {f"{phase}_{unit}" for phase in PHASES for unit in ("steps", "epochs")}


@dataclass(frozen=True)
class Checkpoint:
    phase: str
    step: int
    stopped_early: bool
    lengths: dict[str, int]  # the steps of every phase, as planned when this was saved
    arrays: dict[str, np.ndarray]
    # Each time that this phase was made longer: the steps taken by then, and its length until then.
    raised: Sequence[Sequence[int]] = ()

    @property
    def phase_is_over(self) -> bool:
        return self.stopped_early or self.step == self.lengths[self.phase]

    @property
    def begun(self) -> list[str]:
        return [name for name in PHASES[: PHASES.index(self.phase) + 1] if name in self.lengths]


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.prepared = self.path / "prepared"
        self._record = self.path / "run.json"

    @property
    def has_begun(self) -> bool:
        return self._record.is_file()

    def locked(self) -> contextlib.AbstractContextManager[None]:
        self._claim()
        return files.locked(self.path / ".lock", f"Another process is using {self.path}")

    def _claim(self) -> None:
        """Refuses a folder in which a run would write over someone else's files."""
        claim = self.path / ".tfsumm"  # it tells a start that failed from an unrelated folder
        taken = [name for name in _OWN_NAMES if (self.path / name).exists()]
        if taken and not self.has_begun and not claim.exists():
            raise UserError(
                f"{self.path} is no run folder, and a run would write over its {taken[0]}; "
                "use another --run_dir"
            )
        self.path.mkdir(parents=True, exist_ok=True)
        claim.touch()

    def record(self, options: Mapping[str, Any] | None) -> None:
        """Writes the run's options, or None for an imported model."""
        record = {"format_version": formats.FORMAT_VERSION, "options": options}
        files.write_json(self._record, record | {"finished": self.best(FINAL).is_file()})

    def read_record(self) -> dict[str, Any]:
        return formats.read_versioned(self._record)

    def run_options(self) -> RunOptions:
        """Returns what the run trained on and started from, even if it can no longer be resumed."""
        stored = self.read_record()["options"] or {}
        return RunOptions.pick({name: v for name, v in stored.items() if name != "method"})

    def config_for(self, given: Mapping[str, Any]) -> TrainConfig:
        """Returns the options of a new run, or of the run here with those that may
        change replaced.
        """
        if not self.has_begun:
            return TrainConfig.from_options(given)
        stored = self.read_record()["options"]
        if stored is None:
            raise UserError(
                f"{self.path} holds an imported model; name it with --init_from instead"
            )
        begun = TrainConfig.from_options(formats.run_options(stored))
        before = begun.as_dict()
        merged = dict(before)
        for name, value in given.items():
            flagfiles.give(merged, name, value)
        free = {"run_dir", "data_dir", *_LENGTHS, *OperationOptions.names()}
        free |= set() if begun.trains_by_checker else {"checker"}
        for group in TrainConfig.groups_of(merged):
            for name, value in group.as_dict().items():
                value = chat.without_address(value) if name in CHAT_FLAGS else value
                if name not in free and value != before.get(name, value):
                    raise UserError(
                        f"{show(name, value)} contradicts the run in {self.path}, which has "
                        f"{show(name, before[name])}; for a new run, use another --run_dir"
                    )
        return TrainConfig.from_options(merged)

    def best(self, phase: str) -> Path:
        return self.path / "best" / f"{phase}.npz"

    def model_file(self) -> Path:
        """Returns the model that the run ended with or, until it ends, the best that it has
        learned.
        """
        record = self.read_record()
        if self.best(FINAL).is_file():
            return self.best(FINAL)
        if record.get("finished"):
            raise files.DamagedFile(f"{self.best(FINAL)} is missing; train again to write it anew")
        position, options = self._position(), record["options"]
        if position:
            self.refuse_missing_best(position)
        phases = [phase for phase in PHASES if self.best(phase).is_file()]
        was_exported = (self.path / "export").is_dir()
        is_over = position.phase_is_over if position else was_exported
        if phases and not is_over and not arrays.load_metadata(self.best(phases[-1]))["step"]:
            phases.pop()  # it holds the weights that the phase started from
        if phases:
            if not is_over or (position and phases[-1] != list(position.lengths)[-1]):
                warn_once(f"the run in {self.path} has not ended; this is its best model so far")
            return self.best(phases[-1])
        # An imported model has no phases, and nor had some runs of formats 1 and 2.
        if not options or (is_over and (not options["target"] or options["transfer_steps"] == 0)):
            return self.best(INITIAL)
        raise UserError(
            f"The run in {self.path} has learned nothing yet, or its best/ files are gone; "
            "train again with the same command to resume it"
        )

    def has_learned(self) -> bool:
        try:
            self.model_file()
        except UserError:
            return False
        return True

    def refuse_missing_best(self, position: Checkpoint) -> None:
        for path in map(self.best, position.begun):
            if not path.is_file():
                raise files.DamagedFile(f"{path} is missing, so the run's folder is not whole")

    def _position(self) -> Checkpoint | None:
        """Returns the newest checkpoint that can be read, without its arrays."""
        for path in reversed(self._checkpoints()):
            with contextlib.suppress(files.DamagedFile):
                return Checkpoint(**arrays.load_metadata(path), arrays={})
        return None

    def save_checkpoint(self, checkpoint: Checkpoint, keep: int) -> None:
        metadata = {name: value for name, value in vars(checkpoint).items() if name != "arrays"}
        path = self.path / "checkpoints" / f"{checkpoint.phase}-{checkpoint.step}.npz"
        arrays.save(path, checkpoint.arrays, metadata)
        known = self._checkpoints()
        for old in known[: known.index(path) + 1][:-keep]:
            old.unlink()

    def newest_checkpoint(self) -> Checkpoint | None:
        paths = self._checkpoints()
        for path in reversed(paths):
            try:
                state, metadata = arrays.load(path)
                return Checkpoint(**metadata, arrays=state)
            except files.DamagedFile as error:
                log.warning("warning: %s; trying the checkpoint before it", error)
        if paths:
            raise UserError(f"Every checkpoint in {paths[0].parent} is damaged")
        return None

    def _checkpoints(self) -> list[Path]:
        """Lists the checkpoints, oldest first."""
        order = {}
        for path in self.path.glob("checkpoints/*.npz"):
            if (name := re.fullmatch(r"(\w+)-(\d+)", path.stem)) and name[1] in PHASES:
                order[path] = (PHASES.index(name[1]), int(name[2]))
        return sorted(order, key=order.__getitem__)


def stored_row(values: list[Any]) -> Row:
    """Parses a row of prepared/validation.json. Formats 1 and 2 have no prompt there."""
    number, article, references, *prompt = values
    return Row(number, article, tuple(references), prompt=prompt[0] if prompt else None)


def refuse_changed_lengths(checkpoint: Checkpoint, lengths: Mapping[str, int]) -> None:
    """Phases that are over are fixed, and the one in progress may only grow."""
    for phase in PHASES[: PHASES.index(checkpoint.phase) + 1]:
        before, now = checkpoint.lengths.get(phase, 0), lengths.get(phase, 0)
        if now < before or (now > before and phase != checkpoint.phase):
            raise UserError(
                f"--{phase}_steps={now} contradicts the run, which has {before} and is in its "
                f"{checkpoint.phase} phase; to go further, start a new run with --init_from"
            )
