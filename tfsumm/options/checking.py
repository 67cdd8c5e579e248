"""Declares the options that name a checker and its threshold."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfsumm.errors import UserError
from tfsumm.options import chat
from tfsumm.options.declaration import Options, option

USUAL_THRESHOLD = 0.5
NO_CHAT_CHECKER = "An export cannot have a chat model as its checker: it sends no document anywhere"


@dataclass(frozen=True)
class CheckerOptions(Options):
    """What checks each sentence of a summary against its article."""

    checker: str = option(
        "", "hf:NAME, a folder, chat:MODEL@URL, `default` for the best, or `none`. [the run's own]"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.checker not in ("", "none", "default") and not self.checker.startswith(
            ("hf:", chat.PREFIX)
        ):
            # A run stores it, and may be opened from another folder.
            folder = Path(self.checker).expanduser().absolute()
            object.__setattr__(self, "checker", os.fspath(folder))

    @property
    def is_on(self) -> bool:
        return self.checker not in ("", "none")


@dataclass(frozen=True)
class VerdictOptions(CheckerOptions):
    """What checks each sentence of a summary, and how much support a sentence needs."""

    support_threshold: float = option(
        USUAL_THRESHOLD, "A sentence with less support than this is doubtful.", high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.support_threshold <= 0:  # a wrong amount scores 0, and must never pass
            raise UserError(f"--support_threshold={self.support_threshold}: must be above 0")
