"""A checkpoint as it comes, under transformers' own `generate`. It runs in the peers' environment.

python generate_peer.py CHECKPOINT ROWS.jsonl > PREDICTIONS.jsonl
"""

import json
import sys
from pathlib import Path

import transformers

if __name__ == "__main__":
    tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(sys.argv[1])
    for row in map(json.loads, Path(sys.argv[2]).read_text().splitlines()):
        ids = tokenizer(row["article"], truncation=True, max_length=1024, return_tensors="pt")
        summary = tokenizer.decode(model.generate(**ids)[0], skip_special_tokens=True)
        print(json.dumps({"id": row["id"], "summary": summary}), flush=True)
