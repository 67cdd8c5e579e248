"""Declares the options of `summarize` and `check`."""

from dataclasses import dataclass

from tfsumm.errors import UserError
from tfsumm.options.chat import is_chat
from tfsumm.options.cluster import RayOptions
from tfsumm.options.declaration import option
from tfsumm.options.model import WRITER_HELP


@dataclass(frozen=True)
class SummarizeOptions(RayOptions):
    """What is summarized, and by what."""

    model: str = option("", WRITER_HELP)
    fallback: str = option("", "Another model, which writes the doubtful and the cut rows again.")
    server: str = option("", "HOST:PORT of tfsumm.serve or TF-Serving, in place of --model.")
    model_name: str = option("tfsumm", "The model's name on the server.")
    timeout: float = option(60.0, "Deadline of each request to the server, in seconds.", low=0)
    input: str = option("", "A corpus, a text file or a folder of them. Default: standard input.")
    split: str = option("", "The split to read. Default: every document, or a corpus's test split.")
    output: str = option(
        "", "A table (.csv, .tsv, .xlsx, .parquet) or JSON Lines. Default: standard output."
    )
    style: str = option("", "A style's name. Default: the first that the model was adapted to.")
    report: str = option("", "Write this HTML page, in which an editor reviews the summaries.")
    score_references: bool = option(
        False, "Add each reference's log-probabilities and coverage loss."
    )
    batch_size: int = option(
        0, "Articles decoded together; 0 suits the network. It changes no summary.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.model) == bool(self.server):
            raise UserError("Give exactly one of --model and --server")
        if self.fallback and self.server:
            raise UserError("--fallback needs --model, whose checker reads the new summaries too")
        if self.score_references and is_chat(self.model):
            raise UserError("--score_references cannot apply to a chat model")
        if self.score_references and not (self.model and self.input):
            raise UserError("--score_references needs --model and --input")
        if self.ray_address and not (self.model and self.input):
            raise UserError("--ray_address needs --model and --input")


@dataclass(frozen=True)
class CheckOptions(RayOptions):
    """What is checked."""

    input: str = option(
        "", "A corpus of articles, with the summaries unless --predictions has them."
    )
    predictions: str = option("", "A file of summaries, such as summarize writes.")
    predictions_field: str = option(
        "", "Its field that holds them. Default: model_summary, or else summary."
    )
    predictions_encoding: str = option("utf-8", "Its encoding.")
    split: str = option("test", "The split to read, if the corpus has splits.")
    prompt: str = option("", "More that a summary may draw on, where {name} is a row's field.")
    output: str = option(
        "", "A table (.csv, .tsv, .xlsx, .parquet) or JSON Lines, with each verdict."
    )
    report: str = option("", "Write this HTML page, in which an editor reviews the summaries.")
    json: bool = option(False, "Print the totals as JSON.")
