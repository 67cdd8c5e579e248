"""The manual's recipe against llama.cpp's server, whose tiny model shows only the protocol."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import gguf
import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import requests
import safetensors

from tests import support, tiny_t5
from tfsumm import api

pytestmark = pytest.mark.release
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def converted(path):
    def fetched(name):
        try:
            return Path(huggingface_hub.hf_hub_download(MODEL, name))
        except OSError:
            pytest.skip(f"needs {MODEL} from the hub")

    config, tokenizer, settings = (
        json.loads(fetched(f"{name}.json").read_text())
        for name in ("config", "tokenizer", "tokenizer_config")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    tokens = sorted(ids := tokenizer["model"]["vocab"], key=ids.get)
    special = {each["content"] for each in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([3 if token in special else 1 for token in tokens])
    writer.add_token_merges(
        [m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]]
    )
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize(fetched("model.safetensors").read_bytes()):
        values = np.frombuffer(stored["data"], ml_dtypes.bfloat16).reshape(stored["shape"])
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, and not halves
            values = (
                values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
            )
        values = values.astype(np.float16 if values.ndim > 1 else np.float32)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("needs llama-server on PATH")
    model = converted(tmp_path_factory.mktemp("gguf") / "model.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [
        "llama-server",
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--api-key",
        "k",
    ]
    line += ["--ctx-size", "4096", "--parallel", "4", "--n-predict", "60", "--threads", "1"]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            direct = requests.Session()
            direct.trust_env = False
            for _ in range(600):
                try:
                    if direct.get(f"http://127.0.0.1:{port}/health", timeout=5).ok:
                        break
                except requests.ConnectionError:
                    assert server.poll() is None
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def test_it_summarizes_and_reports_a_wrong_key_and_a_document_that_is_too_long(
    url, monkeypatch, caplog
):
    monkeypatch.setenv("TFSUMM_CHAT_KEY", "wrong")
    article = support.stories(1)[0]["article"]
    with pytest.raises(api.UserError, match="refused the key"):
        api.load(f"chat:smol@{url}").summarize([article])
    monkeypatch.setenv("TFSUMM_CHAT_KEY", "k")
    short, long = api.load(f"chat:smol@{url}").summarize([article, article * 100])
    assert set(short.text.split()) & set(article.split())
    assert (long.text, long.cut, long.read_share) == (
        "",
        True,
        0,
    ) and "--max_enc_steps" in caplog.text
    (checked,) = api.check([article], ["An animal went somewhere."], f"chat:smol@{url}")
    assert checked.support in (0, 1) and "Sent 1 documents" in caplog.text


def test_the_manuals_recipe_runs_as_it_is_written(url, monkeypatch, tmp_path):
    """The model's name and address are ours, and flags after the recipe's keep it short."""
    monkeypatch.setenv("TFSUMM_CHAT_KEY", "k")
    monkeypatch.chdir(tmp_path)
    for name, count, seed in (
        ("mine", 20, 0),
        ("archive", 8, 1),
        ("new", 3, 2),
        ("held_out", 3, 3),
    ):
        rows = [
            row | {"summary": row["article"].split(". ")[1]}
            for row in support.stories(count, seed=seed)
        ]
        lines = ["article,summary", *(f"{row['article']},{row['summary']}" for row in rows)]
        Path(f"{name}.csv").write_text("\n".join(lines))
    page = (support.ROOT / "docs" / "large_models.md").read_text().replace("\\\n", "")
    short = {
        "init_from": tiny_t5.checkpoint(),
        "checker": "none",
        "transfer_steps": 2,
        "accumulate": 1,
    }
    done = []
    for line in re.findall(r"(?m)^python -m tfsumm\.(.*)", page):
        name, *flags = shlex.split(line.replace("$LARGE", f"chat:smol@{url}"))
        done.append(support.run_here(name, *flags, **short if name == "train" else {}))
    train, summarize, evaluate, check = done
    assert "Sent 8 documents" in train.stderr and "were handed on" in summarize.stderr
    assert "Against chat:smol" in evaluate.stdout and "of 3 summaries" in check.stdout
    assert api.load("runs/student").describe()["history"][-1]["teacher"] == "chat:smol"
    for path in filter(Path.is_file, Path("runs").rglob("*")):
        assert url.encode() not in path.read_bytes()
