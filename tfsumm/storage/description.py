"""Describes a model, and what it was trained on."""

from typing import Any

from tfsumm.storage.trained import TrainedModel

_FROM_HISTORY = ("corpus", "rows", "date", "validation")


def describe(model: TrainedModel) -> dict[str, Any]:
    """Returns the description as plain data. What a model of format 1 did not record is None."""
    newest, styles = {entry["style"]: entry for entry in model.history}, {}
    for name, style in model.styles.items():
        # An adapted checkpoint still writes in the checkpoint's own way, which is no user's style.
        if name == "source" and model.pretrained and newest and name not in newest:
            continue
        styles[name] = {key: newest.get(name, {}).get(key) for key in _FROM_HISTORY} | {
            "casing": style.format.casing,
            "min_length": style.generation.min_length,
            "max_length": style.generation.max_length,
            "max_chars": style.generation.max_chars,
            "long_documents": style.reading.strategy,
            "prompt": style.reading.prompt,
            "risk": "fitted" if style.risk else "generic",
        }
    frozen = model.pretrained
    return {
        "network": model.family.model_type,
        "checkpoint": frozen.name if frozen else None,
        "decoder_layers": frozen.architecture.decoder_layers if frozen else 1,
        "parameters": model.parameter_count(),
        "max_enc_steps": model.options.max_enc_steps,
        "default_style": model.style_named(None),
        "styles": styles,
        "history": list(model.history),
        "format_version": model.format_version,
    }
