"""Declares the options of training. The defaults are those of a small model for a CPU."""

import math
import re
from dataclasses import dataclass
from typing import Any

from tfsumm.errors import UserError
from tfsumm.options.cluster import RayOptions
from tfsumm.options.declaration import Options, option, show

PHASES = ("extract", "pretrain", "self_critic", "distill", "transfer", "coverage")
LAYERS = ("embedding", "encoder", "bridge", "decoder", "attention", "gate", "readout", "output")
TARGET_ROLES = ("target", "taught", "unlabelled")  # their rows are in the target's style
ROUGE_REWARDS, SUPPORT_REWARD = ("rouge1", "rouge2", "rougeL"), "support"
GIVEN_TEACHER = "given"
NO_CHECKER_TRAINING = (
    "Checkers are no longer trained, as that was not shown to help. Use --checker=default, or give "
    "a checker's run that you have as --checker"
)
DEFAULT_STEPS = {"pretrain": 1500, "transfer": 150, "coverage": 30}


@dataclass(frozen=True)
class RunOptions(Options):
    """What a run trains on and starts from."""

    run_dir: str = option("runs/demo", "Folder for checkpoints, TensorBoard logs and exports.")
    source: str = option("", "The large corpus. With no corpus at all, demo:tensorflow.")
    target: str = option("", "The small corpus to adapt to. With no corpus at all, demo:stdlib.")
    method: str = option(
        "transfer_rl", "How the target is learned.", choices=("transfer_rl", "finetune", "joint")
    )
    init_from: str = option("", "Start from this model, or from hf:NAME, with no pre-training.")
    target_style: str = option(
        "target", "The target's style. A new name adds one to --init_from; an old one continues it."
    )
    teacher: str = option(
        "",
        "A model or chat:MODEL@URL, whose summaries of --teacher_input are learned first; or "
        "`given` for its own.",
    )
    teacher_input: tuple[str, ...] = option((), "Corpora of articles, which need no summaries.")
    unlabelled: tuple[str, ...] = option(
        (), "Corpora of articles for the self-critic term, with a --reward that needs no reference."
    )
    target_size: int = option(
        0, "Use N training and at most N/4 validation rows of the target; 0 is all.", low=0
    )
    seed: int = option(
        1, "Seed of the weights, the batches and the samples.", low=0, high=2**31 - 1
    )
    source_article_field: str = option("", "article_field for the source alone.")
    source_summary_field: str = option("", "summary_field for the source alone.")
    target_article_field: str = option("", "article_field for the target alone.")
    target_summary_field: str = option("", "summary_field for the target alone.")
    source_encoding: str = option("", "encoding for the source alone.")
    target_encoding: str = option("", "encoding for the target alone.")
    source_summary_list: str = option("", "summary_list for the source alone.")
    target_summary_list: str = option("", "summary_list for the target alone.")
    extracts: tuple[str, ...] = option(
        (), "Corpora of articles for the extract phase; by default the source and target."
    )
    extract_sentences: int = option(1, "Lead sentences that make an extract.", low=1)
    vocab_path: str = option("", "Take the vocabulary from this file of `word count` lines.")
    extend_vocab: int = option(0, "Add up to this many of the target's frequent words.", low=0)
    embeddings_path: str = option("", "Start new words from this file of GloVe-format vectors.")
    report_split: str = option(
        "validation", "Split that the closing table scores.", choices=("validation", "test", "none")
    )
    initializer: str = option(
        "glorot", "`original` is See et al.'s small random start.", choices=("glorot", "original")
    )

    def __post_init__(self) -> None:
        if self.method == "checker":
            raise UserError(NO_CHECKER_TRAINING)
        super().__post_init__()
        if not re.fullmatch(r"[\w-]{1,40}", self.target_style, re.ASCII):
            raise UserError(
                f"--target_style={self.target_style}: use up to 40 ASCII letters, digits, - and _"
            )
        if self.target_style == "source":
            raise UserError("--target_style=source: that is the starting model's own style")

    def style_name(self, role: str) -> str:
        """Returns the style that the rows of a role are written in."""
        return self.target_style if role in TARGET_ROLES else "source"

    @property
    def starts_afresh(self) -> bool:
        """Returns whether the run is given no source style to keep."""
        return not self.source and not self.init_from


def _steps(phase: str, what: str) -> Any:
    return option(None, f"Steps of {what}; 0 skips it. [{DEFAULT_STEPS[phase]}]", low=0)


@dataclass(frozen=True)
class ScheduleOptions(Options):
    """How long each phase lasts, and which checkpoint it keeps."""

    extract_steps: int = option(0, "Steps of pre-training on lead sentences.", low=0)
    pretrain_steps: int | None = _steps("pretrain", "cross-entropy on the source")
    self_critic_steps: int = option(0, "Steps of self-critic training on the source alone.", low=0)
    distill_steps: int | None = option(
        None, "Steps on the teacher's summaries. [1 pass if pre-trained, or else 8]", low=1
    )
    transfer_steps: int | None = _steps("transfer", "learning the target")
    coverage_steps: int | None = _steps("coverage", "training with the coverage loss")
    pretrain_epochs: float | None = option(
        None, "Length of the pretrain phase, in passes over the source.", low=0
    )
    distill_epochs: float | None = option(
        None, "Length of the distill phase, in passes over the teacher's summaries.", low=0.001
    )
    transfer_epochs: float | None = option(
        None, "Length of the transfer phase, in passes over the source.", low=0
    )
    coverage_epochs: float | None = option(
        None, "Length of the coverage phase, in passes over the source.", low=0
    )
    eval_every: int = option(500, "Steps between validations in extract and pretrain.", low=1)
    transfer_eval_every: int = option(50, "Steps between validations in later phases.", low=1)
    eval_size: int = option(
        400, "Most validation rows of each corpus. By passages, it counts those instead.", low=1
    )
    select_by: str = option(
        "rouge",
        "Keep the best step by the mean of ROUGE-1, 2 and Lsum or by loss, or the last step. "
        "`auto` takes the loss where a phase has only cross-entropy on short target summaries.",
        choices=("rouge", "loss", "last", "auto"),
    )
    loss_eval_every: int = option(
        0,
        "Steps between validations that select by loss, and so need no search; 0 as usual.",
        low=0,
    )
    patience: int = option(
        0,
        "Stop after this many validations with no gain; 0 never. A loss must fall by 0.01.",
        low=0,
    )
    source_tolerance: float = option(
        0.5, "Most source score that transfer_rl may give up; 100 is any.", low=0
    )
    tune_lengths: bool = option(True, "Choose each style's length settings on validation rows.")


@dataclass(frozen=True)
class OptimizerOptions(Options):
    """How gradients become updates."""

    optimizer: str = option("adam", "The update rule.", choices=("adam", "adagrad"))
    batch_size: int = option(32, "Examples in a step, over all devices.", low=1)
    transfer_batch_size: int = option(
        16, "Rows of each corpus in a step, after pre-training; 0 is batch_size.", low=0
    )
    lr: float = option(4e-3, "Learning rate of extract and pretrain.", low=0)
    transfer_lr: float = option(5e-4, "Learning rate after pre-training.", low=0)
    lr_schedule: str = option(
        "linear", "Decay within a phase.", choices=("linear", "constant", "inverse_epoch")
    )
    style_lr_scale: float = option(20.0, "How much faster the style vector learns.", low=0)
    style_offsets: bool = option(True, "In transfer_rl, give the target an offset for each weight.")
    shared_lr_scale: float = option(
        0.05, "With offsets, the shared weights learn at this share of the rate.", low=0
    )
    adagrad_init_acc: float = option(0.1, "Adagrad's starting accumulator.", low=1e-12)
    weight_decay: float = option(0.0, "Decoupled decay of weight matrices.", low=0)
    max_grad_norm: float = option(2.0, "Clip the whole gradient to this norm.", low=1e-12)
    average_decay: float = option(
        0.99, "Validate and keep a moving average of the weights; 0 is none.", low=0, high=0.99999
    )
    freeze: tuple[str, ...] = option((), "Layers held still while adapting.", choices=LAYERS)
    mixed_precision: bool = option(
        False, "Run training's large matrix products in bfloat16, if the device has it."
    )


@dataclass(frozen=True)
class ObjectiveOptions(Options):
    """The terms of the loss: (1 - eta) CE + eta TRL + cov_loss_wt coverage."""

    eta_start: float = option(
        0.9, "Weight of the self-critic term as its phase starts.", low=0, high=1
    )
    eta_end: float = option(0.9, "Weight of the self-critic term as its phase ends.", low=0, high=1)
    zeta_start: float = option(
        0.5, "The target's weight as transfer starts; it rises to 1.", low=0, high=1
    )
    zeta_clipping: float = option(0.5, "Cap on the target's weight.", low=0, high=1)
    ce_corpus: str = option(
        "both",
        "Cross-entropy on the source, or on both weighted by zeta.",
        choices=("source", "both"),
    )
    reward: tuple[str, ...] = option(
        ("rouge1", "rouge2"),
        "Any of rouge1, rouge2, rougeL, `support` by --checker, and your own MODULE:FUNCTION.",
    )
    reward_weights: tuple[str, ...] = option((), "Each reward's weight in their mean. [equal]")
    filler_share: float = option(
        0.05,
        "A word in over this share of references is rewarded only in place; 0 is plain ROUGE.",
        low=0,
        high=1,
    )
    rl_samples: int = option(1, "Summaries sampled for each article.", low=1)
    rl_baseline: str = option(
        "greedy",
        "Compare a sample with the greedy summary, or with the article's other samples.",
        choices=("greedy", "leave_one_out"),
    )
    scheduled_sampling: bool = option(False, "Feed the model's own word with probability zeta.")
    cov_loss_wt: float = option(1.0, "Weight of the coverage loss in its phase.", low=0)
    dropout: float = option(0.1, "Share of features dropped.", low=0, high=0.95)
    word_dropout: float = option(0.0, "Share of input words read as unknown.", low=0, high=0.95)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.zeta_start > self.zeta_clipping:
            raise UserError(
                f"--zeta_start={self.zeta_start} is above its cap, "
                f"--zeta_clipping={self.zeta_clipping}"
            )
        if not self.reward:
            raise UserError("--reward needs at least one metric")
        for name in self.text_rewards:
            if name != SUPPORT_REWARD and not re.fullmatch(r"[^:]+:[^:]+", name):
                known = ", ".join([*ROUGE_REWARDS, SUPPORT_REWARD])
                raise UserError(f"--reward={name}: choose from {known}, or give MODULE:FUNCTION")
        if len(self.reward_shares) < len(self.reward):
            raise UserError("--reward names one reward twice; weigh it with --reward_weights")
        if self.rl_baseline == "leave_one_out" and self.rl_samples < 2:
            raise UserError("--rl_baseline=leave_one_out needs --rl_samples of 2 or more")

    @property
    def self_critic(self) -> bool:
        return bool(self.eta_start or self.eta_end)

    @property
    def text_rewards(self) -> tuple[str, ...]:
        """Returns the rewards that read texts, and so run outside the traced step."""
        return tuple(name for name in self.reward if name not in ROUGE_REWARDS)

    @property
    def reward_shares(self) -> dict[str, float]:
        """Returns each reward's weight. Their sizes sum to 1, and one below 0 is a penalty."""
        try:
            weights = list(map(float, self.reward_weights)) or [1.0] * len(self.reward)
            total = sum(map(abs, weights))
            if not 0 < total < math.inf:
                raise ValueError
            return {name: weight / total for name, weight in zip(self.reward, weights, strict=True)}
        except ValueError:
            shown = show("reward_weights", self.reward_weights)
            raise UserError(f"{shown}: give a number for each --reward, and not all 0") from None


@dataclass(frozen=True)
class OperationOptions(RayOptions):
    """What does not alter the method, and so may change when a run resumes."""

    checkpoint_every: int = option(500, "Steps between checkpoints.", low=1)
    keep_checkpoints: int = option(3, "Checkpoints kept, beside each phase's best.", low=2)
    log_every: int = option(10, "Steps between points in TensorBoard.", low=1)
    accumulate: int = option(1, "Split each device's batch into this many parts, to fit.", low=1)
    jit_compile: bool = option(
        True, "Compile the attention of a network trained from nothing with XLA."
    )
