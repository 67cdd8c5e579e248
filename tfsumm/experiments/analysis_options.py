"""Declares the options of `analyze`."""

from dataclasses import dataclass

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option
from tfsumm.options.model import MODEL_HELP


@dataclass(frozen=True)
class AnalyzeOptions(Options):
    """What is analyzed."""

    data: tuple[str, ...] = option((), "The corpora.")
    split: str = option("test", "The split of each corpus that has splits.")
    max_rows: int = option(500, "Rows drawn from each corpus.", low=1)
    model: str = option("", MODEL_HELP)
    style: tuple[str, ...] = option((), "The style for all corpora, or one for each.")
    training_data: tuple[str, ...] = option(
        (), "What the model trained on. Default: its run's corpora, or else its vocabulary."
    )
    spacy_model: str = option(
        "", "spaCy pipeline, by name or folder. Default: en_core_web_sm, if installed."
    )
    lexicon: str = option("", "Subjectivity lexicon: MPQA's format, or lines of `word label`.")
    samples: int = option(5, "Shaded examples of each corpus on the page.", low=0)
    html: str = option("analysis.html", "The page to write.")
    json: bool = option(False, "Print JSON, and no tables.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.style) not in (0, 1, len(self.data)):
            raise UserError(f"--style names {len(self.style)} styles for {len(self.data)} corpora")
