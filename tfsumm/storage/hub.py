"""T5 checkpoints on the Hugging Face hub, or in a folder."""

from collections.abc import Callable
from pathlib import Path

from tfsumm.config import DecodeOptions, ModelOptions
from tfsumm.errors import UserError
from tfsumm.model import pretrained
from tfsumm.model.pretrained import CONFIG_FILE, PIECES_FILE, WEIGHTS_FILE
from tfsumm.storage.trained import Style, TrainedModel
from tfsumm.text.vocabulary import Vocabulary

PREFIX = "hf:"
_FILES = f"{CONFIG_FILE}, {PIECES_FILE} and {WEIGHTS_FILE}"
_OPTIONS = ModelOptions(max_enc_steps=400, max_dec_steps=128)


def is_checkpoint(model: str) -> bool:
    return model.startswith(PREFIX) or (Path(model).expanduser() / CONFIG_FILE).is_file()


def open_checkpoint(model: str) -> TrainedModel:
    """The checkpoint as a model that has learned nothing yet."""
    on_hub, folder = model.startswith(PREFIX), Path(model).expanduser()
    fetch: Callable[[str], Path] = (
        (lambda name: _download(model, name)) if on_hub else (lambda name: _find(folder, name))
    )
    sizes = pretrained.read_sizes(model, fetch(CONFIG_FILE))  # before the large download
    name = model if on_hub else folder.resolve().name  # an export tells no path of its maker's
    frozen = pretrained.convert(name, sizes, fetch(PIECES_FILE), fetch(WEIGHTS_FILE))
    decode = DecodeOptions(prefer_supported=True, stop_after=6)
    style = Style("sentence", decode.min_dec_steps, _OPTIONS.max_dec_steps, decode.length_penalty)
    return TrainedModel(_OPTIONS, decode, {"source": style}, Vocabulary.of(()), {}, 0, frozen)


def _find(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise UserError(f"{folder} has no {name}; a T5 checkpoint's folder needs {_FILES}")
    return folder / name


def _download(model: str, name: str) -> Path:
    import huggingface_hub
    from huggingface_hub import errors

    repository = model.removeprefix(PREFIX)
    huggingface_hub.logging.set_verbosity_error()  # its retries are not for the user to act on
    try:
        return Path(huggingface_hub.hf_hub_download(repository, name))
    except errors.RemoteEntryNotFoundError:
        raise UserError(f"{model} has no {name}; check the name. A T5 needs {_FILES}") from None
    except Exception as error:  # its HTTP client raises kinds of its own
        refusals = (error, error.__cause__)
        statuses = {getattr(getattr(each, "response", None), "status_code", 0) for each in refusals}
        if isinstance(error, errors.HFValidationError) or statuses & {401, 403, 404}:
            raise UserError(
                f"{model}: the hub has no such public model. Check the name, which looks like "
                "hf:google/flan-t5-small, or set HF_TOKEN for a private one"
            ) from None
        raise UserError(
            f"{model} could not be downloaded ({type(error).__name__}). Connect to the network, "
            f"or give a folder that holds its {_FILES}"
        ) from None
