"""Combines all the options of a run, and refuses those that conflict."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from tfsumm.errors import UserError
from tfsumm.options import chat
from tfsumm.options.checking import CheckerOptions
from tfsumm.options.declaration import Options, flag_fields, refuse_unknown
from tfsumm.options.model import (
    DecodeOptions,
    LimitOptions,
    ModelOptions,
    refuse_minimum_above_maximum,
)
from tfsumm.options.reading import PER_CORPUS, CorpusOptions, ReadOptions
from tfsumm.options.training import (
    SUPPORT_REWARD,
    ObjectiveOptions,
    OperationOptions,
    OptimizerOptions,
    RunOptions,
    ScheduleOptions,
)

CHAT_FLAGS = ("teacher", "checker")  # they may name a chat model
TRAIN_GROUPS: tuple[type[Options], ...] = (
    RunOptions,
    CorpusOptions,
    ModelOptions,
    ScheduleOptions,
    OptimizerOptions,
    ObjectiveOptions,
    DecodeOptions,
    LimitOptions,
    CheckerOptions,
    OperationOptions,
)


@dataclass(frozen=True)
class TrainConfig:
    """All the options of a run."""

    run: RunOptions
    read: CorpusOptions
    model: ModelOptions
    schedule: ScheduleOptions
    optimizer: OptimizerOptions
    objective: ObjectiveOptions
    decode: DecodeOptions
    limits: LimitOptions
    checking: CheckerOptions
    operation: OperationOptions

    @classmethod
    def from_options(cls, values: Mapping[str, Any]) -> Self:
        if not any(values.get(name) for name in ("source", "target", "init_from", "teacher")):
            values = {**values, "source": "demo:tensorflow", "target": "demo:stdlib"}
        return cls(*cls.groups_of(values))

    @staticmethod
    def groups_of(values: Mapping[str, Any]) -> list[Any]:
        refuse_unknown(values, *TRAIN_GROUPS)
        return [group.pick(values) for group in TRAIN_GROUPS]

    def __post_init__(self) -> None:
        run = self.run
        if not run.init_from:  # a starting model brings its own maximum, which is checked then
            refuse_minimum_above_maximum(self.decode.min_dec_steps, self.model.max_dec_steps)
        if run.method == "joint" and run.init_from:
            raise UserError("--method=joint trains from scratch, so it takes no --init_from")
        if run.method != "transfer_rl" and not run.target:
            raise UserError(f"--method={run.method} needs --target")
        if bool(run.teacher) != bool(run.teacher_input):
            raise UserError("--teacher and --teacher_input need each other")
        if run.teacher and not run.target:
            raise UserError("--teacher needs --target: a student is validated on real summaries")
        if run.teacher and run.method == "joint":
            raise UserError("--teacher cannot apply to --method=joint, which has no adapting phase")
        if not run.teacher and (self.schedule.distill_steps or self.schedule.distill_epochs):
            raise UserError("--distill_steps and --distill_epochs need --teacher")
        if self.schedule.extract_steps and not (run.source or run.init_from):
            raise UserError("--extract_steps needs --source")
        if run.target_style != "target" and not run.target:
            raise UserError("--target_style needs --target")
        if not run.source and not (run.target and (run.init_from or run.teacher)):
            raise UserError(
                "--target is needed, or --source"
                if run.init_from
                else "--source is needed, or else t5_base.cfg, --init_from or --teacher"
            )
        if 0 < run.target_size < 4:
            raise UserError(
                f"--target_size={run.target_size} leaves no validation row; use 4 or more"
            )
        if (
            self.objective.ce_corpus == "source"
            and not self.objective.self_critic
            and run.source
            and run.target
            and run.method == "transfer_rl"
        ):
            raise UserError("With eta 0 and --ce_corpus=source, nothing would learn the target")
        for name in ("target_size", "extend_vocab"):
            if getattr(run, name) and not run.target:
                raise UserError(f"--{name} needs --target")
        self._refuse_unusable_rewards()

    def _refuse_unusable_rewards(self) -> None:
        run, objective = self.run, self.objective
        is_used = objective.self_critic and run.method == "transfer_rl"
        if objective.text_rewards and not is_used:
            raise UserError(
                f"--reward={objective.text_rewards[0]} would not be used: it needs "
                "--method=transfer_rl, and --eta_start or --eta_end above 0"
            )
        if SUPPORT_REWARD in objective.reward and not self.checking.is_on:
            raise UserError("--reward=support needs a --checker")
        if SUPPORT_REWARD in objective.reward and chat.is_chat(self.checking.checker):
            raise UserError(
                "--reward=support would send every sample to a chat model; use a network"
            )
        if run.unlabelled and objective.text_rewards != objective.reward:
            raise UserError("--unlabelled has no references for ROUGE; use --reward=support")
        if run.unlabelled and (run.source or not (run.init_from and run.target)):
            raise UserError("--unlabelled needs --init_from and --target, and takes no --source")

    @property
    def trains_by_checker(self) -> bool:
        """Returns whether another checker could change what is learned."""
        return bool(self.run.teacher) or SUPPORT_REWARD in self.objective.reward

    def as_dict(self) -> dict[str, Any]:
        """Returns the value of every flag, as it may be stored."""
        groups = (getattr(self, field.name) for field in dataclasses.fields(self))
        values = {
            f.name: getattr(group, f.name) for group in groups for f in flag_fields(type(group))
        }
        return values | {name: chat.without_address(values[name]) for name in CHAT_FLAGS}

    def read_options(self, role: str = "") -> ReadOptions:
        """Returns how the `source` or `target` corpus is read, or any other."""
        role_options = {name: getattr(self.run, f"{role}_{name}", "") for name in PER_CORPUS}
        return ReadOptions.pick(self.read.as_dict() | {k: v for k, v in role_options.items() if v})
