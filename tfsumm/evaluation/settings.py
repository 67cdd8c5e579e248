"""Declares the options of `evaluate`."""

from dataclasses import dataclass

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import WRITER_HELP


@dataclass(frozen=True)
class EvaluateOptions(Options):
    """What is scored, and on what."""

    model: str = option("", WRITER_HELP)
    predictions: str = option("", "A file of summaries, such as summarize writes.")
    predictions_field: str = option(
        "", "Its field that holds them. Default: model_summary, or else summary."
    )
    predictions_encoding: str = option("utf-8", "Its encoding.")
    baseline: str = option("", "leadN for the first N sentences, or firstN for the first N words.")
    against: str = option(
        "", "Another model, file of summaries or baseline, for a paired test of the difference."
    )
    data: tuple[str, ...] = option((), "The corpora to score on.")
    split: str = option("test", "The split of each corpus that has splits.")
    style: tuple[str, ...] = option((), "The style for all corpora, or one for each.")
    report: str = option("", "Write this HTML page of the summaries, riskiest first.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(map(bool, (self.model, self.predictions, self.baseline))) != 1:
            raise UserError("Give exactly one of --model, --predictions and --baseline")
        if not self.data:
            raise UserError("--data is required; see --help")
        if len(self.style) not in (0, 1, len(self.data)):
            raise UserError(f"--style names {len(self.style)} styles for {len(self.data)} corpora")
