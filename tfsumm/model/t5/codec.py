"""T5's codec: SentencePiece splits the text, and a run of unknown characters is copied."""

import tensorflow as tf
import tensorflow_text

from tfsumm.model.pretrained import Pretrained
from tfsumm.model.t5 import tokenizer
from tfsumm.model.transformer.codec import PieceCodec
from tfsumm.options.model import ModelOptions


class UnigramCodec(PieceCodec):
    def __init__(self, pretrained: Pretrained, options: ModelOptions) -> None:
        model = tokenizer.piece_model(pretrained.name, pretrained.tokenizer)
        splitter = tensorflow_text.SentencepieceTokenizer(model.SerializeToString())
        super().__init__(pretrained.spec, options, splitter, tokenizer.piece_texts(model))

    def tokenize(self, text: tf.Tensor) -> list[tf.RaggedTensor]:
        # Not every model's normalizer takes these for spaces. No offset moves.
        return self.splitter.tokenize_with_offsets(tf.strings.regex_replace(text, r"[\t\n\r]", " "))
