"""Opens checkpoints from the Hugging Face hub, or from a folder."""

from pathlib import Path
from typing import Any

from tfsumm.errors import UserError
from tfsumm.model import families
from tfsumm.model.pretrained.checkpoint import CONFIG_FILE, GENERATION_FILE, CheckpointFiles
from tfsumm.storage import exports
from tfsumm.storage.style import GenerationConfig, Style
from tfsumm.storage.trained import TrainedModel
from tfsumm.text.layout import LONG_REPEAT_WORDS
from tfsumm.text.vocabulary import Vocabulary

PREFIX = "hf:"
# A checkpoint's minimum length suits its own long articles, and would pad a short one's summary.
_MIN_SHARE = 0.2


class Offline(UserError):
    """The hub cannot be reached, and its cache lacks the checkpoint."""


def is_checkpoint(model: str) -> bool:
    """Returns whether `model` names a checkpoint.

    A user's own config.json in a run folder does not make it one.
    """
    folder = Path(model).expanduser()
    if model.startswith(PREFIX):
        return True
    is_ours = (folder / "run.json").is_file() or (folder / exports.METADATA).is_file()
    return (folder / CONFIG_FILE).is_file() and not is_ours and not exports.versions(folder)


def open_checkpoint(model: str) -> TrainedModel:
    """Opens the checkpoint as a model that has learned nothing yet."""
    checkpoint = families.open_checkpoint(_files_of(model))
    lengths = (checkpoint.min_length, checkpoint.max_length, checkpoint.length_penalty)
    banned_repeat = 0 if checkpoint.blocks_repeats else LONG_REPEAT_WORDS
    generation = GenerationConfig(*lengths, _MIN_SHARE, banned_repeat=banned_repeat)
    styles = {"source": Style(generation).replace(casing="sentence", reads_aliases=True)}
    no_words = Vocabulary.of(())
    return TrainedModel(
        checkpoint.options, checkpoint.decode, styles, no_words, {}, 0, checkpoint.pretrained
    )


def licence_of(checkpoint: str) -> str:
    """Returns the licence that the model card states. `unknown` is the hub's own word for none."""
    from huggingface_hub import metadata_load

    try:
        return str((metadata_load(_files_of(checkpoint).needed("README.md")) or {})["license"])
    except (ValueError, KeyError):
        return "unknown"


def _files_of(model: str) -> CheckpointFiles:
    return _OnTheHub(model) if model.startswith(PREFIX) else _InAFolder(Path(model).expanduser())


class _InAFolder(CheckpointFiles):
    def __init__(self, folder: Path) -> None:
        self.name, self._folder = folder.resolve().name, folder

    def find(self, file: str) -> Path | None:
        return self._folder / file if (self._folder / file).is_file() else None


class _OnTheHub(CheckpointFiles):
    """Files are fetched by name, as a mirror of the hub may not list them."""

    def __init__(self, model: str) -> None:
        self.name, self._failure = model, ""
        self._repository, _, self._revision = model.removeprefix(PREFIX).partition("@")
        if not (config := self.find(CONFIG_FILE)):
            raise self.lacks(CONFIG_FILE) if self._failure else self._not_found()
        # The cache names its folders by commit. Every other file must come from the same one.
        self._revision = config.parent.name

    def find(self, file: str) -> Path | None:
        import huggingface_hub
        from huggingface_hub import errors

        huggingface_hub.logging.set_verbosity_error()  # its retries are not for the user to act on
        how: Any = {"revision": self._revision or None, "local_files_only": bool(self._failure)}
        try:
            return Path(huggingface_hub.hf_hub_download(self._repository, file, **how))
        except errors.GatedRepoError:
            raise UserError(
                f"{self.name} is gated: accept its terms on the hub, and set HF_TOKEN to your token"
            ) from None
        except (errors.HFValidationError, errors.RevisionNotFoundError):
            raise self._not_found() from None
        except Exception as error:  # its HTTP client raises kinds of its own
            refusals = (getattr(cause, "response", None) for cause in (error, error.__cause__))
            statuses = {getattr(refusal, "status_code", 0) for refusal in refusals}
            if statuses & {401, 403} and file != CONFIG_FILE:
                raise UserError(f"{self.name}: the hub refuses {file}; check HF_TOKEN") from None
            if not statuses & {401, 403, 404}:
                self._failure = self._failure or type(error).__name__  # only the cache is left
                # Without this file the checkpoint would open, and would search otherwise.
                if file == GENERATION_FILE and not self._is_known_to_lack(file):
                    raise self.lacks(file) from None
            return None

    def _is_known_to_lack(self, file: str) -> bool:
        from huggingface_hub import try_to_load_from_cache

        return try_to_load_from_cache(self._repository, file, revision=self._revision) is not None

    def lacks(self, what: str) -> UserError:
        if not self._failure:
            return super().lacks(what)
        return Offline(
            f"{self.name} could not be downloaded ({self._failure}). Connect to the network, or "
            "give a folder that holds its files"
        )

    def _not_found(self) -> UserError:
        return UserError(
            f"{self.name}: the hub has no such public model or revision. Check the name, which "
            f"looks like {families.EXAMPLE}, or set HF_TOKEN for a private one"
        )
