#!/usr/bin/env bash
# The whole job, by tfsumm's public commands: train, export, serve, summarize over gRPC and review.
# `./run demo` installs tfsumm and then runs this. Run it again to resume.
set -euo pipefail
step() { printf '\n== %s\n' "$*"; }
shown() { echo "\$ $*" >&2; "$@"; }

step "Fetching Flan-T5 small (0.3 GB)"
flagfile=demo.cfg run=runs/demo
if ! python -m tfsumm.describe --model=hf:google/flan-t5-small >/dev/null; then
  echo "Flan-T5 small could not be downloaded, so the demo trains the papers' LSTM from nothing."
  echo "That model has no checker, and writes much worse."
  flagfile=quickstart.cfg run=runs/demo-offline
fi

step "Training on docstrings, from TensorFlow's to those of Python's own library, and exporting"
shown python -m tfsumm.train --flagfile=$flagfile --run_dir=$run

step "Starting the server on a free port of 127.0.0.1"
serve=(python -m tfsumm.serve --model_base_path=$run/export --port=0 --rest_api_port=0)
echo "\$ ${serve[*]}" >&2
: >$run/server.log
"${serve[@]}" 2>>$run/server.log &
server=$!
trap 'kill $server 2>/dev/null && wait $server' EXIT
until address=$(sed -n 's/^gRPC on //p' $run/server.log) && [ -n "$address" ]; do
  kill -0 $server 2>/dev/null || { cat $run/server.log >&2; exit 1; }
  sleep 0.5
done

step "Summarizing ten held-out documents over gRPC"
version=$(python -c 'import platform; print(platform.python_version())')
awk 'NR % 7 == 0 && NR <= 70' "${XDG_CACHE_HOME:-$HOME/.cache}/tfsumm/demo-stdlib-$version/test.jsonl" \
  >$run/held_out.jsonl
shown python -m tfsumm.summarize --server="$address" --input=$run/held_out.jsonl \
  --output=$run/summaries.csv --report=$run/review.html
python - $run/summaries.csv <<'END'
import csv, sys

for row in csv.DictReader(open(sys.argv[1], encoding="utf-8-sig")):
    print(f"\ndocument:  {row['article'][:160]}")
    print(f"reference: {row['summary']}")
    print(f"summary:   {row['model_summary']}" + "  [doubtful]" * bool(row.get("doubtful")))
END

step "Stopping the server"
kill $server && wait $server
trap - EXIT

[ $flagfile != demo.cfg ] || cat <<END

Flan-T5 small is the checker here too, so that the demo needs one download. It is a poor judge of
what is true. A real run has a better checker, and a larger network that writes truer summaries.
END
cat <<END

Open $run/review.html in a browser to review these summaries. Then:

  . ${VENV:-.venv}/bin/activate
  tensorboard --logdir $run/tensorboard --host 127.0.0.1

To train on your own file, which has the columns article and summary:

  python -m tfsumm.train --flagfile=t5_large.cfg --target=mine.csv --run_dir=runs/mine
END
