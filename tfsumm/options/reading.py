"""Declares the options of reading a corpus."""

import codecs
from dataclasses import dataclass

from tfsumm.errors import UserError
from tfsumm.options.declaration import Options, option, stored

# The source and the target each have their own flag for these.
PER_CORPUS = ("article_field", "summary_field", "encoding", "summary_list")


@dataclass(frozen=True)
class CorpusOptions(Options):
    """How a corpus is read."""

    encoding: str = option("utf-8", "Encoding of text files.")
    article_field: str = option("", "Field that holds the article, if not a usual name.")
    summary_field: str = option("", "Field that holds the summary, if not a usual name.")
    speaker_field: str = option("", "Field that holds the speaker, where each row is one turn.")
    summary_list: str = option(
        "auto",
        "What a list in the summary's field holds.",
        choices=("auto", "sentences", "alternatives"),
    )
    quotes: str = option(
        "auto", "Whether a table's quote marks enclose cells.", choices=("auto", "csv", "text")
    )
    data_dir: str = option("", "TensorFlow Datasets' folder, for tfds: corpora.")

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise UserError(f"--encoding={self.encoding}: no such encoding") from None


@dataclass(frozen=True)
class ReadOptions(CorpusOptions):
    """How a corpus is read."""

    id_field: str = option("", "Field that holds a row's id, if not `id`.")
    # The article's field in the model's training data. It is tried before the usual names.
    trained_article_field: str = stored("")
    nyt_domain: str = stored("")  # `news` or `opinion`, which a corpus's prefix asks for
