"""Lists the runs that `compare` makes: both papers' experiments, as changes to one
set of options.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option, repeated
from tfsumm.options.train_config import TrainConfig

EXPERIMENTS = ("transfer", "self_critic", "scratch", "zeta", "coverage", "reverse", "curve")
_NO_CRITIC = {True: "cross-entropy on both", False: "cross-entropy, in the style's own weights"}


@dataclass(frozen=True)
class CompareOptions(Options):
    """What is compared. Every flag of train applies too."""

    unseen: tuple[str, ...] = option((), "Corpora that are scored and never trained on.")
    unseen_style: str = option("source", "The style for those.", choices=("source", "target"))
    experiments: tuple[str, ...] = option(
        EXPERIMENTS,
        "The experiments to run. With a --system or a --sweep, none by default.",
        choices=EXPERIMENTS,
    )
    system: tuple[str, ...] = repeated("NAME:FLAGFILE, a system of your own. Repeat it for more.")
    sweep: tuple[str, ...] = repeated("FLAG=A,B,C, a system for each value. Repeat it for more.")
    against: str = option(
        "", "The system that the others are tested against. [the flags' own method]"
    )
    split: str = option(
        "test",
        "The split that is scored. Choose a sweep's winner on validation.",
        choices=("test", "validation"),
    )
    seeds: tuple[str, ...] = option(
        (), "Repeat every system but the curve's with each. Default: --seed."
    )
    finetune_lrs: tuple[str, ...] = option(
        ("0.5", "1", "2"), "Multiples of transfer_lr that fine-tuning tries; validation picks one."
    )
    curve_sizes: tuple[str, ...] = option(
        ("25", "50", "100", "200"), "Target sizes of the learning curve."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, kind in (("seeds", int), ("finetune_lrs", float), ("curve_sizes", int)):
            try:
                list(map(kind, getattr(self, name)))
            except ValueError:
                raise UserError(f"--{name} must be a list of {kind.__name__} values") from None
        if not self.finetune_lrs:
            raise UserError("--finetune_lrs needs at least one value")


@dataclass(frozen=True)
class System:
    """A row of a table: a recipe, and what it changes in the user's options."""

    experiment: str
    name: str
    recipe: str  # source_only, transfer_rl, finetune, joint, in_domain or own
    changes: dict[str, Any] = field(default_factory=dict)
    reverse: bool = False  # the source and the target change places


def method_name(config: TrainConfig) -> str:
    # With eta 0 there is no reinforcement learning, so the papers' name would be false.
    return "TransferRL" if config.objective.self_critic else _NO_CRITIC[bool(config.run.source)]


def systems(
    config: TrainConfig,
    options: CompareOptions,
    custom_systems: Mapping[str, dict[str, Any]],
    target_rows: int,
) -> Iterator[System]:
    """Yields the systems to compare.

    `custom_systems` are the user's, each with the options that it changes.
    """
    for seed in map(int, options.seeds or [config.run.seed]):
        added = (System("own", name, "own", changes) for name, changes in custom_systems.items())
        for system in (*_of_the_papers(config, options.experiments, bool(custom_systems)), *added):
            yield replace(system, changes=system.changes | {"seed": seed})
    main = {"fine-tune (mix-domain)": "finetune", method_name(config): "transfer_rl"}
    if "curve" in options.experiments:
        for size in sorted(size for size in map(int, options.curve_sizes) if size <= target_rows):
            for name, recipe in {"target only (in-domain)": "in_domain", **main}.items():
                changes = {"target_size": size} | (
                    {"extract_steps": 0} if recipe == "in_domain" else {}
                )
                yield System("curve", name, recipe, changes)


def _of_the_papers(config: TrainConfig, wanted: tuple[str, ...], has_own: bool) -> Iterator[System]:
    method = method_name(config)
    yield System("transfer", "source only (out-of-domain)", "source_only")
    if "transfer" in wanted:
        yield System("transfer", "fine-tune (mix-domain)", "finetune")
    if "self_critic" in wanted:
        no_critic = {"eta_start": 0.0, "eta_end": 0.0, "ce_corpus": "both"}
        yield System("transfer", _NO_CRITIC[bool(config.run.source)], "transfer_rl", no_critic)
    if "transfer" in wanted or "self_critic" in wanted or has_own:
        yield System("transfer", method, "transfer_rl")
    if "scratch" in wanted:
        yield System("scratch", "joint", "joint")
        yield System("scratch", "target only (in-domain)", "in_domain", {"extract_steps": 0})
        if config.schedule.extract_steps:
            yield System("scratch", "target only, after extracts", "in_domain")
    if "zeta" in wanted:
        for cap in (0.5, 1.0):
            changes = {"zeta_start": 0.0, "zeta_clipping": cap}
            yield System("zeta", f"zeta rising to {cap}", "transfer_rl", changes)
    if "coverage" in wanted and config.model.coverage:
        skipped = config.schedule.coverage_steps == 0
        yield System("coverage", "coverage off", "transfer_rl", {"coverage_steps": 0})
        yield System(
            "coverage", "coverage on", "transfer_rl", {"coverage_steps": None} if skipped else {}
        )
    if "reverse" in wanted:
        recipes = {"source only (out-of-domain)": "source_only"}
        recipes["fine-tune (mix-domain)"] = "finetune"
        for name, recipe in (recipes | {method: "transfer_rl"}).items():
            yield System("reverse", name, recipe, reverse=True)


def applicable(
    given: Mapping[str, Any], config: TrainConfig, can_start_afresh: bool
) -> CompareOptions:
    """Leaves out the experiments that cannot run, and refuses one that was asked for."""
    with_source = ("scratch", "reverse", "zeta")
    reasons = {} if config.run.source else dict.fromkeys(with_source, "needs --source")
    if not config.objective.self_critic:
        reasons["self_critic"] = "needs a self-critic term; raise --eta_start or --eta_end"
    if not can_start_afresh:
        reason = "trains from nothing, and this network is pre-trained"
        reasons |= dict.fromkeys(("scratch", "reverse"), reason)
    options = CompareOptions.pick(given)
    if "experiments" in given and (refused := reasons.keys() & set(options.experiments)):
        raise UserError(f"--experiments={min(refused)} {reasons[min(refused)]}")
    return replace(options, experiments=tuple(e for e in options.experiments if e not in reasons))
