"""The option that names a checker."""

import os
from dataclasses import dataclass
from pathlib import Path

from tfsumm.options import chat
from tfsumm.options.declaration import Options, option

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
