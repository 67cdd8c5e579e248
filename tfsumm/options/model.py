"""Declares the options that a trained model carries.

The defaults are a small model's, for a CPU.
"""

from dataclasses import dataclass

from tfsumm.errors import UserError
from tfsumm.options import prompts
from tfsumm.options.declaration import Options, option, stored

MODEL_HELP = "A run folder or one of its .npz files, an export, hf:NAME or a checkpoint's folder."
WRITER_HELP = f"{MODEL_HELP[:-1]}; or chat:MODEL@URL."


@dataclass(frozen=True)
class LengthOptions(Options):
    """How much is read and written. A trained model carries these, and a flag overrides them."""

    max_enc_steps: int = option(200, "Tokens read from an article.", low=1)
    max_dec_steps: int = option(64, "Most tokens in a summary.", low=1)


@dataclass(frozen=True)
class ModelOptions(LengthOptions):
    """The network and its input. A trained model carries these."""

    vocab_size: int = option(8000, "Most words in the vocabulary, special tokens included.", low=5)
    emb_dim: int = option(96, "Width of the word embedding.", low=1)
    hidden_dim: int = option(96, "Width of each recurrent layer.", low=1)
    attention_dim: int = option(64, "Width of attention; 0 is twice hidden_dim.", low=0)
    pointer_gen: bool = option(True, "Let the model copy words from the article.")
    coverage: bool = option(True, "Give attention a coverage input, and run the coverage phase.")
    tie_embeddings: bool = option(True, "Use the embedding as the output weights.")
    word_features: bool = option(True, "Tell the encoder each word's case, place and frequency.")
    copy_cues: bool = option(True, "Tell attention which positions continue or repeat the summary.")
    style_vector: bool = option(True, "Learn a vector that is on for the target style alone.")
    tokenizer: str = option(
        "words",
        "`treebank` splits as See et al. did. `whitespace` is for text that is split already.",
        choices=("words", "treebank", "whitespace"),
    )
    rank: int = option(8, "Rank of the adapters of a pre-trained network.", low=1)
    # Format 1 has version 1, whose exports do not load in TF-Serving 2.20.
    tokenizer_version: int = stored(2)
    # In formats 1 and 2, projections that are computed together, as q, k and v are, shared one.
    shares_adapters: bool = stored(False)
    # The share of training rows on which a pre-trained network does without its pointer.
    pointer_dropout: float = stored(0.5)
    # Whether a pre-trained network's loss weighs every token alike, and not every row. A short
    # row's STOP otherwise outweighs a long row's next word, and the network learns to end early.
    weighs_tokens: bool = stored(True)
    # How many of the encoder's lowest layers have no adapters.
    frozen_layers: int = stored(0)


@dataclass(frozen=True)
class DecodeOptions(Options):
    """Beam search. A trained model carries these, and a flag overrides them."""

    beam_size: int = option(4, "Hypotheses kept for each article.", low=1)
    n_best: int = option(0, "Summaries in the export's n-best list; 0 is beam_size.", low=0)
    min_dec_steps: int = option(2, "Fewest tokens in a summary.", low=0)
    length_penalty: float = option(1.0, "Rank by log-probability / length ** this.", low=0)
    stop_after: int = option(
        0,
        "Stop searching once this many summaries have ended; 0 never. A checkpoint sets it.",
        low=0,
    )
    block_ngram: int = option(
        3,
        "Ban a repeat of this many words, unless the article or style has it; 0 never.",
        low=0,
    )
    prefer_supported: bool = option(
        False,
        "Prefer a summary whose names and numbers are in the article. A checkpoint sets it, and "
        "then prefers fewer repeats too.",
    )
    shortlist: int = option(
        0, "Search only this many of the style's usual words, and the article's; 0 is exact.", low=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_best > self.beam_size:
            raise UserError(f"--n_best={self.n_best} is more than --beam_size={self.beam_size}")
        if 0 < self.shortlist < 100:
            raise UserError(f"--shortlist={self.shortlist}: must be 0 or at least 100")


@dataclass(frozen=True)
class LimitOptions(Options):
    """What is read, and how much is written. Each style has these, and a flag overrides them."""

    max_chars: int | None = option(
        None, "Most characters in a summary; 0 is no limit. [the style's own]", low=0, high=10**6
    )
    long_documents: str = option(
        "auto",
        "Summarize each passage of a long document, or read all of it at once, its best sentences "
        "or its start. `auto` lets the data say.",
        choices=("auto", "passages", "windows", "select", "truncate"),
    )
    prompt: str | None = option(
        None, "Text before each article, where {name} is a row's field. [the style's own]"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        prompts.parts(self.prompt or "")


def refuse_minimum_above_maximum(least: int, most: int) -> None:
    if least > most:
        raise UserError(f"--min_dec_steps={least} is above --max_dec_steps, which is {most}")


# What `summarize`, `evaluate`, `export` and `api.load` may say about a trained model.
OVERRIDES = (LimitOptions, DecodeOptions, LengthOptions)
