"""Implements T5's tokenizer: SentencePiece splits the text, and a run of unknown characters is
copied.
"""

import tensorflow as tf

from tfsumm.model.pretrained import unigram
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.model.pretrained.tokenizer import SubwordTokenizer, splitter_for
from tfsumm.options.model import ModelOptions


class UnigramTokenizer(SubwordTokenizer):
    def __init__(self, pretrained: Pretrained, options: ModelOptions) -> None:
        model = unigram.sentencepiece_proto(pretrained.name, pretrained.tokenizer_files)
        splitter = splitter_for(model.SerializeToString())
        super().__init__(pretrained.architecture, options, splitter, unigram.subword_texts(model))

    def tokenize(self, text: tf.Tensor) -> list[tf.RaggedTensor]:
        # Not every model's normalizer takes these for spaces. No offset moves.
        return self.splitter.tokenize_with_offsets(tf.strings.regex_replace(text, r"[\t\n\r]", " "))
