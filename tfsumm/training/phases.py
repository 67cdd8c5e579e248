"""Plans the phases of a run: what each trains on, for how long, and with which schedules."""

import bisect
import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tfsumm.data.pipeline.order import BatchOrder
from tfsumm.data.pipeline.prepared import PreparedExamples
from tfsumm.model import roles
from tfsumm.model.families import family_of
from tfsumm.model.model_config import ModelConfig
from tfsumm.options.train_config import TrainConfig
from tfsumm.options.training import DEFAULT_STEPS, PHASES
from tfsumm.storage.run_folder import Checkpoint
from tfsumm.training.objective import LossWeights, Objective, SelfCritic, loss_weights

# A phase's index here seeds its batches and its random streams, so a new phase goes last.
_SEEDS = ("extract", "pretrain", "self_critic", "transfer", "coverage", "distill")
TRANSFER_SEED = _SEEDS.index("transfer")
_MOST_WARMUP_STEPS = 100
PASSAGE_STEPS = 4  # times the flags' steps, as each row is a dozen examples or more by passages


@dataclass(frozen=True)
class Task:
    """One batch of each step: where it comes from, and what it trains."""

    order: BatchOrder
    objective: Objective


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    tasks: tuple[Task, ...]
    judged_on: tuple[str, ...]  # the validation sets whose mean score picks the best checkpoint
    watched: tuple[str, ...]  # all the validation sets that are scored
    frozen: tuple[str, ...]
    config: TrainConfig
    is_pretraining: bool  # it takes --lr, --batch_size and --eval_every
    raised: Sequence[Sequence[int]] = ()  # as a `Checkpoint` has it
    # A researcher's own functions of progress, for `zeta` and `eta`.
    schedules: Mapping[str, Callable[[float], float]] = dataclasses.field(default_factory=dict)
    step_scale: int = 1  # `steps` has it already

    @property
    def number(self) -> int:
        return PHASES.index(self.name)

    @property
    def seed(self) -> int:
        return _SEEDS.index(self.name)

    @property
    def batch_size(self) -> int:
        return self.tasks[0].order.batch_size

    @property
    def interleaves(self) -> bool:
        """Returns whether this is TransferRL, which weighs two corpora and must keep the source."""
        return len(self.tasks) == 2 and not self.config.run.unlabelled

    @property
    def learns_deltas(self) -> bool:
        transfers = self.config.run.method == "transfer_rl" and "target" in self.judged_on
        has_deltas = self.config.optimizer.style_offsets
        return transfers and has_deltas and not self.config.run.starts_afresh

    def resuming(self, checkpoint: Checkpoint) -> "Phase":
        """Returns the phase as it goes on from `checkpoint`, which may have planned fewer steps."""
        planned, raised = checkpoint.lengths[self.name], list(checkpoint.raised)
        if self.steps > planned and checkpoint.step:
            raised.append((checkpoint.step, planned))
        return dataclasses.replace(self, raised=raised)

    def learns(self, weight: str) -> bool:
        if roles.role_of(weight) is roles.Role.EARLIER:
            return False
        layer = roles.shared_name(weight).split("/")[0]
        is_delta = roles.role_of(weight) is roles.Role.DELTA
        if roles.role_of(weight) is roles.Role.SHARED and self.learns_deltas:
            # With no source to train and validate on, its style is kept by holding these still.
            return layer not in self.frozen and self.interleaves
        return layer not in self.frozen and (self.learns_deltas or not is_delta)

    @property
    def select_by(self) -> str:
        """Returns --select_by, with `auto` resolved."""
        if (given := self.config.schedule.select_by) != "auto":
            return given
        # A reward or a source to keep is judged by what is written, and so are passages.
        objectives = [task.objective for task in self.tasks]
        is_plain = objectives in ([Objective(("target",))], [Objective(("taught",))])
        by_passages = self.tasks[0].order.corpora[0].metadata.get("by_passages")
        return "loss" if is_plain and not by_passages else "rouge"

    @property
    def eval_every(self) -> int:
        schedule = self.config.schedule
        if self.name == "distill" and not self.is_pretraining:  # it may be many transfers long
            return max(schedule.transfer_eval_every, -(-self.steps // 3))
        every = schedule.eval_every if self.is_pretraining else schedule.transfer_eval_every
        if self.select_by == "loss":
            every = schedule.loss_eval_every or every
        return every * self.step_scale

    def _in_first_plan(self, step: int) -> tuple[float, int]:
        """Returns where `step` stands among the steps that the phase was first given, and their
        number.

        A phase that is made longer spreads what is left of its schedules over the steps that are
        left, so that none of them goes back.
        """
        position, length = float(step), self.steps
        for taken, shorter in reversed(self.raised):
            if position >= taken:
                position = taken - 1 + (position - taken + 1) * (shorter - taken) / (length - taken)
            length = shorter
        return position, length

    def _progress(self, step: int) -> float:
        """Returns the progress through the phase, from 0 to 1.

        The coverage phase stays at the end of the one before.
        """
        position, length = self._in_first_plan(step)
        return 1.0 if self.name == "coverage" else position / max(length - 1, 1)

    def eta(self, step: int) -> float:
        if not self.tasks[-1].objective.self_critic:
            return 0.0
        if "eta" in self.schedules:
            return float(self.schedules["eta"](self._progress(step)))
        options = self.config.objective
        return options.eta_start + (options.eta_end - options.eta_start) * self._progress(step)

    def zeta(self, step: int) -> float:
        if "zeta" in self.schedules and self.interleaves:
            return float(self.schedules["zeta"](self._progress(step)))
        options = self.config.objective
        rising = options.zeta_start + (1 - options.zeta_start) * self._progress(step)
        return min(rising, options.zeta_clipping) if self.interleaves else 0.0

    def patience_starts(self) -> int:
        """Returns the step from which patience counts, which is when zeta has finished rising."""
        if "zeta" in self.schedules:  # it need not rise at all
            return 0
        return bisect.bisect_left(range(self.steps), self.zeta(self.steps - 1), key=self.zeta)

    def loss_weights(self, step: int) -> list[LossWeights]:
        """Returns the weights of each task's terms."""
        options, eta = self.config.objective, self.eta(step)
        if self.tasks[-1].objective.roles == ("unlabelled",):
            return [LossWeights(1 - eta, 0, options.cov_loss_wt, 0), LossWeights(0, eta, 0, 0)]
        return loss_weights(eta, self.zeta(step), len(self.tasks), options)

    def learning_rate(self, step: int) -> float:
        options = self.config.optimizer
        rate = options.lr if self.is_pretraining else options.transfer_lr
        if options.lr_schedule == "inverse_epoch":
            return rate / (1 + step // self.tasks[0].order.steps_per_epoch)
        if options.lr_schedule == "linear":
            position, length = self._in_first_plan(step)
            warmup = min(_MOST_WARMUP_STEPS, math.ceil(length / 20))
            return rate * min((position + 1) / warmup, 1 - position / length)
        return rate


class _Recipe(NamedTuple):
    objectives: tuple[Objective, ...]
    judged_on: tuple[str, ...]


def plan(
    config: TrainConfig, examples: Mapping[str, PreparedExamples], model_config: ModelConfig
) -> list[Phase]:
    """Returns the phases that have any steps, in order."""
    run, model, family = config.run, model_config.options, family_of(model_config)
    width_step = family.width_step(model_config)
    corpora = tuple(role for role in ("source", "target") if role in examples)

    def phase(name: str, recipe: _Recipe) -> Phase:
        size = config.optimizer.batch_size
        is_pretraining = name in ("extract", "pretrain", "distill") and family.trains_from_nothing
        if not is_pretraining:
            size = config.optimizer.transfer_batch_size or size
        tasks = []
        for index, objective in enumerate(recipe.objectives):
            seed = (run.seed, _SEEDS.index(name), index)
            order = BatchOrder([examples[role] for role in objective.roles], size, seed, width_step)
            tasks.append(Task(order, objective))
        adapts, joint = "target" in recipe.judged_on, run.method == "joint"
        frozen = config.optimizer.freeze if adapts and not joint else ()
        epoch = math.ceil(len(examples[corpora[0]]) / size)
        if joint or name == "distill":
            epoch = tasks[0].order.steps_per_epoch
        by_passages = examples[corpora[-1]].metadata.get("by_passages")
        is_in_steps = name == "transfer" and config.schedule.transfer_epochs is None
        scale = PASSAGE_STEPS if by_passages and is_in_steps else 1
        steps = scale * _steps(config, name, epoch, is_pretraining)
        watched = corpora if adapts else recipe.judged_on
        parts = (tuple(tasks), recipe.judged_on, watched, frozen, config, is_pretraining)
        return Phase(name, steps, *parts, step_scale=scale)

    recipes = _recipes(config, corpora, "extract" in examples)
    phases = [p for p in itertools.starmap(phase, recipes.items()) if p.steps]
    if model.coverage:
        # It continues the last objective on real summaries, or else that of pre-training.
        trained = [p.name for p in phases if p.name not in ("extract", "distill")]
        fallback = _alone("source") if run.source and not run.teacher else recipes["transfer"]
        objectives, judged_on = recipes[trained[-1]] if trained else fallback
        covered = tuple(dataclasses.replace(objective, coverage=True) for objective in objectives)
        phases.append(phase("coverage", _Recipe(covered, judged_on)))
    return [p for p in phases if p.steps]


def _alone(*corpora: str, critic: SelfCritic | None = None) -> _Recipe:
    return _Recipe((Objective(corpora, self_critic=critic),), corpora)


def _recipes(config: TrainConfig, corpora: tuple[str, ...], extracts: bool) -> dict[str, _Recipe]:
    run, options = config.run, config.objective
    critic = SelfCritic.of(options) if options.self_critic else None
    recipes = {"extract": _alone("extract")} if extracts else {}
    if run.method == "joint":
        recipes["pretrain"] = recipes["transfer"] = _alone(*corpora)
    elif run.source:
        if not run.init_from:
            recipes["pretrain"] = _alone("source")
        recipes["self_critic"] = _alone("source", critic=critic)
    if run.teacher:
        recipes["distill"] = _Recipe((Objective(("taught",)),), ("target",))
    if run.method == "finetune":
        recipes["transfer"] = _alone("target")
    elif run.unlabelled:
        rewarded = Objective(("unlabelled",), cross_entropy=False, self_critic=critic)
        recipes["transfer"] = _Recipe((Objective(("target",)), rewarded), ("target",))
    elif run.method == "transfer_rl" and run.target:
        mixed = tuple(
            Objective(
                (role,),
                cross_entropy=role == corpora[0] or options.ce_corpus == "both",
                self_critic=critic,
                scheduled_sampling=options.scheduled_sampling,
            )
            for role in corpora
        )
        recipes["transfer"] = _Recipe(mixed, ("target",))
    return recipes


def _steps(config: TrainConfig, name: str, steps_per_epoch: int, is_pretraining: bool) -> int:
    steps = getattr(config.schedule, f"{name}_steps")
    epochs = getattr(config.schedule, f"{name}_epochs", None)
    if name == "distill" and epochs is None:
        epochs = 8 if is_pretraining else 1
    if steps is None:
        return DEFAULT_STEPS[name] if epochs is None else math.ceil(epochs * steps_per_epoch)
    return steps
