"""The phases of a run: what each trains on, for how long, and its schedules."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tfsumm.config import DEFAULT_STEPS, PHASES, ModelOptions, TrainConfig
from tfsumm.data.batches import BatchStream
from tfsumm.data.prepared import PreparedExamples
from tfsumm.training.objective import Terms

_MOST_WARMUP_STEPS = 100


@dataclass(frozen=True)
class Feed:
    """A stream of batches and the terms that it trains."""

    name: str
    stream: BatchStream
    terms: Terms
    rollout_steps: int


@dataclass(frozen=True)
class Phase:
    name: str
    steps: int
    feeds: tuple[Feed, ...]
    judged_on: tuple[str, ...]  # the validation sets whose mean score picks the best checkpoint
    watched: tuple[str, ...]  # all the validation sets that are scored
    frozen: tuple[str, ...]
    config: TrainConfig

    @property
    def number(self) -> int:
        return PHASES.index(self.name)

    @property
    def batch_size(self) -> int:
        return self.feeds[0].stream.batch_size

    @property
    def is_pretraining(self) -> bool:
        return self.name in ("extract", "pretrain")

    @property
    def interleaves(self) -> bool:
        """Whether this is TransferRL, which weighs two corpora and must keep the source."""
        return len(self.feeds) == 2

    @property
    def learns_offsets(self) -> bool:
        return self.interleaves and self.config.optimizer.style_offsets

    @property
    def eval_every(self) -> int:
        schedule = self.config.schedule
        return schedule.eval_every if self.is_pretraining else schedule.transfer_eval_every

    def _progress(self, step: int) -> float:
        """0 to 1 over the phase. The coverage phase goes on from where the one before ended."""
        return 1.0 if self.name == "coverage" else step / max(self.steps - 1, 1)

    def eta(self, step: int) -> float:
        if not self.feeds[0].terms.self_critic:
            return 0.0
        options = self.config.objective
        return options.eta_start + (options.eta_end - options.eta_start) * self._progress(step)

    def zeta(self, step: int) -> float:
        options = self.config.objective
        rising = options.zeta_start + (1 - options.zeta_start) * self._progress(step)
        return min(rising, options.zeta_clipping) if self.interleaves else 0.0

    def patience_starts(self) -> int:
        """The step at which zeta has risen."""
        options = self.config.objective
        if self.zeta(0) == self.zeta(self.steps - 1):
            return 0
        share = (options.zeta_clipping - options.zeta_start) / (1 - options.zeta_start)
        return math.ceil(share * (self.steps - 1))

    def mixes(self, step: int) -> list[list[float]]:
        """For each feed, the fields of a `Mix`."""
        options, eta, zeta = self.config.objective, self.eta(step), self.zeta(step)
        shares = [1 - zeta, zeta] if self.interleaves else [1.0]
        forced = shares if options.ce_corpus == "both" else [1.0, 0.0]
        return [
            [(1 - eta) * ce, eta * share, options.cov_loss_wt * ce, zeta]
            for share, ce in zip(shares, forced, strict=False)
        ]

    def learning_rate(self, step: int) -> float:
        options = self.config.optimizer
        rate = options.lr if self.is_pretraining else options.transfer_lr
        if options.lr_schedule == "inverse_epoch":
            return rate / (1 + step // self.feeds[0].stream.steps_per_epoch)
        if options.lr_schedule == "linear":
            warmup = min(_MOST_WARMUP_STEPS, math.ceil(self.steps / 20))
            return rate * min((step + 1) / warmup, 1 - step / self.steps)
        return rate


def plan(
    config: TrainConfig, examples: Mapping[str, PreparedExamples], model: ModelOptions
) -> list[Phase]:
    """The phases that have any steps, in order."""
    run, objective = config.run, config.objective
    critic = objective.self_critic
    roles = tuple(role for role in ("source", "target") if role in examples)

    def phase(
        name: str, feeds: Mapping[tuple[str, ...], Terms], judged_on: tuple[str, ...]
    ) -> Phase:
        size = config.optimizer.batch_size
        if name not in ("extract", "pretrain"):
            size = config.optimizer.transfer_batch_size or size
        built = []
        for index, (names, terms) in enumerate(feeds.items()):
            corpora = [(examples[n], int(n == "target")) for n in names]
            seed = (run.seed, PHASES.index(name), index)
            stream = BatchStream(corpora, size, seed, model.max_enc_steps)
            # Far longer than the references, a rollout only costs time.
            usual = np.percentile(stream.summary_lengths, 95)
            built.append(
                Feed(
                    "+".join(names), stream, terms, min(int(1.25 * usual) + 2, model.max_dec_steps)
                )
            )
        adapts = "target" in judged_on
        frozen = config.optimizer.freeze if adapts and run.method != "joint" else ()
        epoch = math.ceil(len(examples[roles[0]]) / size)
        steps = _steps(
            config, name, built[0].stream.steps_per_epoch if run.method == "joint" else epoch
        )
        return Phase(
            name, steps, tuple(built), judged_on, roles if adapts else judged_on, frozen, config
        )

    source, target = ("source",), ("target",)
    recipes: dict[str, tuple[dict[tuple[str, ...], Terms], tuple[str, ...]]] = {}
    if "extract" in examples:
        recipes["extract"] = {("extract",): Terms()}, ("extract",)
    if run.method == "joint":
        recipes["pretrain"] = recipes["transfer"] = {roles: Terms()}, roles
    elif run.source:
        if not run.init_from:
            recipes["pretrain"] = {source: Terms()}, source
        recipes["self_critic"] = {source: Terms(self_critic=critic)}, source
    if run.method == "finetune":
        recipes["transfer"] = {target: Terms()}, target
    elif run.method == "transfer_rl" and run.target:
        mixed = Terms(self_critic=critic, scheduled_sampling=objective.scheduled_sampling)
        target_has_ce = objective.ce_corpus == "both"
        recipes["transfer"] = (
            {source: mixed, target: dataclasses.replace(mixed, cross_entropy=target_has_ce)},
            target,
        )

    phases = [p for p in (phase(name, *recipe) for name, recipe in recipes.items()) if p.steps]
    if model.coverage:
        # It continues the last objective on real summaries, or else that of pre-training.
        trained = [p.name for p in phases if p.name != "extract"]
        fallback = ({source: Terms()}, source) if run.source else recipes["transfer"]
        feeds, judged_on = recipes[trained[-1]] if trained else fallback
        covered = {
            names: dataclasses.replace(terms, coverage=True) for names, terms in feeds.items()
        }
        phases.append(phase("coverage", covered, judged_on))
    return [p for p in phases if p.steps]


def _steps(config: TrainConfig, name: str, steps_per_epoch: int) -> int:
    steps = getattr(config.schedule, f"{name}_steps")
    epochs = getattr(config.schedule, f"{name}_epochs", None)
    if steps is None:
        return DEFAULT_STEPS[name] if epochs is None else math.ceil(epochs * steps_per_epoch)
    return steps
