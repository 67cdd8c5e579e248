"""Implements BART's tokenizer: a pattern splits the text into words, and BPE merges each word's
bytes.
"""

import tensorflow as tf

from tfsumm.model.pretrained import byte_pairs
from tfsumm.model.pretrained.checkpoint import Pretrained
from tfsumm.model.pretrained.tokenizer import SubwordTokenizer, splitter_for
from tfsumm.options.model import ModelOptions
from tfsumm.text.word_splitter import split_by

_SPACE = r"\t-\r\x{85}\p{Z}"  # RE2's own \s is ASCII alone
# GPT-2's pattern looks ahead, to leave a run's last space to the word after it. RE2 cannot, so the
# text is first split before that space.
_SPACED_RUN = rf"[{_SPACE}]?[^{_SPACE}]+"
_WORD = rf"'(?:s|t|re|ve|m|ll|d)| ?\p{{L}}+| ?\p{{N}}+| ?[^{_SPACE}\p{{L}}\p{{N}}]+"
_ANYTHING = r"(?s).+"


class BytePairTokenizer(SubwordTokenizer):
    keeps_line_breaks, normalizes = True, False

    def __init__(self, pretrained: Pretrained, options: ModelOptions) -> None:
        pairs = byte_pairs.read(pretrained.name, pretrained.tokenizer_files)
        model = byte_pairs.sentencepiece_proto(pairs, pretrained.architecture.unknown_id)
        splitter = splitter_for(model.SerializeToString())
        super().__init__(
            pretrained.architecture, options, splitter, byte_pairs.subword_texts(model)
        )

    def tokenize(self, text: tf.Tensor) -> list[tf.RaggedTensor]:
        text = tf.where(tf.strings.regex_full_match(text, f"[{_SPACE}]*"), "", text)
        # The op that splits would stop at a NUL. Any other control character splits as it does.
        without_nul = tf.strings.regex_replace(text, r"\x00", "\x01")
        runs = split_by(without_nul, _SPACED_RUN, keep=_ANYTHING)[0]
        words = split_by(runs.values, _WORD, keep=_ANYTHING)[0]
        # The words follow one another with no gap, so together they are the texts' bytes.
        every_byte = tf.io.decode_raw(tf.strings.reduce_join(text), tf.uint8)
        characters = tf.gather(byte_pairs.byte_characters(), tf.cast(every_byte, tf.int32))
        word_splits = tf.pad(tf.cumsum(tf.strings.length(words.values)), [[1, 0]])
        spelled = tf.raw_ops.UnicodeEncode(
            input_values=characters, input_splits=word_splits, output_encoding="UTF-8"
        )
        subwords = self.splitter.tokenize_with_offsets(spelled)[0]

        first_words = tf.gather(words.row_splits, runs.row_splits)
        splits = tf.cast(tf.gather(subwords.row_splits, first_words), tf.int32)
        ids = tf.RaggedTensor.from_row_splits(subwords.values, splits, validate=False)
        sizes = tf.strings.length(self.texts_of(tf.gather(self.our_ids, ids.values)))
        origins = tf.cumsum(tf.strings.length(text), exclusive=True)
        ends = tf.cumsum(sizes) - tf.gather(origins, ids.value_rowids())
        return [ids, ids.with_values(ends - sizes), ids.with_values(ends)]
