"""A transformers T5 under CTranslate2. It runs in the peers' environment."""

import tempfile
from typing import Any

import ctranslate2
import torch


class _Converter(ctranslate2.converters.TransformersConverter):
    """Takes a model that is in memory."""

    def __init__(self, checkpoint: str, model: Any) -> None:
        super().__init__(checkpoint)
        self._model = model

    def load_model(self, *_: Any, **__: Any) -> Any:
        return self._model


def translator(checkpoint: str, model: Any, precision: str = "float32", lanes: int = 1) -> Any:
    """`lanes` batches run side by side, and share the threads."""
    with tempfile.TemporaryDirectory() as folder:
        _Converter(checkpoint, model).convert(folder, force=True)
        threads = max(torch.get_num_threads() // lanes, 1)
        return ctranslate2.Translator(
            folder, compute_type=precision, inter_threads=lanes, intra_threads=threads
        )
