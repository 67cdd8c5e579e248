"""A `--format=transformers` export under CTranslate2 in int8. It runs in the peers' environment.

python exported_peer.py CHECKPOINT ROWS.jsonl MOST_PIECES_READ
"""

import json
import sys
import tempfile
from pathlib import Path

import ctranslate2
import transformers


def main(checkpoint: str, rows: Path, most_read: int) -> list[str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    search = transformers.GenerationConfig.from_pretrained(checkpoint)
    config = json.loads(Path(checkpoint, "config.json").read_text())
    prefix = config["task_specific_params"]["summarization"]["prefix"]
    texts = [prefix + json.loads(line)["article"] for line in rows.read_text().splitlines()]
    ids = tokenizer(texts, truncation=True, max_length=most_read).input_ids
    with tempfile.TemporaryDirectory() as folder:
        converter = ctranslate2.converters.TransformersConverter(checkpoint)
        converter.convert(folder, quantization="int8", force=True)
        found = ctranslate2.Translator(folder, compute_type="int8").translate_batch(
            list(map(tokenizer.convert_ids_to_tokens, ids)),
            max_batch_size=16,
            beam_size=search.num_beams,
            no_repeat_ngram_size=search.no_repeat_ngram_size,
            length_penalty=search.length_penalty,
            min_decoding_length=search.min_new_tokens,
            max_decoding_length=search.max_new_tokens,
        )
    best = [tokenizer.convert_tokens_to_ids(each.hypotheses[0]) for each in found]
    return tokenizer.batch_decode(best, skip_special_tokens=True)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))))
