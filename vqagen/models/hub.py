"""Finding pretrained models, on Hugging Face or in a folder, and loading them safely."""

from pathlib import Path
from typing import Any, NamedTuple

from vqagen.core.errors import InputError, first_line
from vqagen.core.hashing import digest, file_digest
from vqagen.models.devices import move_model

_SUPPORT_FILES = ["*.json", "*.txt", "*.model", "*.spm", "*.jinja"]


class ModelRef(NamedTuple):
    name: str
    revision: str
    folder: str

    @property
    def is_folder(self) -> bool:
        """The user's own, and not a download."""
        return self.revision.startswith("sha256:")


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"delay": 2, "disable": None})

    for weights in ("model*.safetensors", "pytorch_model*.bin"):
        patterns = {"allow_patterns": [*_SUPPORT_FILES, weights], "ignore_patterns": ["*/*"]}
        folder = Path(snapshot_download(name, revision=revision, tqdm_class=Bar, **patterns))  # type: ignore[call-overload]
        if any(folder.glob(weights)):
            return folder
    raise FileNotFoundError("it has no PyTorch weights")


def find_model(spec: str, pinned: str | None = None) -> ModelRef:
    """Resolve a folder, `name` or `name@revision` to exact files, downloading them if need be."""
    folder = Path(spec)
    if folder.is_dir():
        if not (folder / "config.json").is_file():
            raise InputError(f"The model folder {spec} has no config.json.")
        contents = {file.name: file_digest(file) for file in folder.iterdir() if file.is_file()}
        return ModelRef(spec, f"sha256:{digest(contents)}", spec)
    name, _, revision = spec.partition("@")
    try:
        folder = _download(name, revision or pinned)
    except Exception as error:
        raise InputError(f"{spec} is not a folder and could not be downloaded ({first_line(error)}).") from error
    return ModelRef(name, folder.name, str(folder))


def local_folder(ref: ModelRef) -> Path:
    """The driver's copy if this machine shares it, or else a download of the same revision."""
    if Path(ref.folder).is_dir():
        return Path(ref.folder)
    if ref.is_folder:
        raise InputError(f"A worker has no folder {ref.folder}. Put the model where every worker can read it.")
    return Path(find_model(ref.name, ref.revision).folder)


def _from_pretrained(auto_class: str, ref: ModelRef, **options: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = local_folder(ref)
    try:
        return getattr(transformers, auto_class).from_pretrained(folder, trust_remote_code=False, **options)
    except Exception as error:
        raise InputError(f"Cannot load the model {ref.name}: {first_line(error)}") from error


def load_tokenizer(ref: ModelRef) -> Any:
    return _from_pretrained("AutoTokenizer", ref)


def load_processor(ref: ModelRef, auto_class: str = "AutoProcessor") -> Any:
    return _from_pretrained(auto_class, ref)


def load_model(auto_class: str, ref: ModelRef, device: str, dtype: str = "float32", **options: Any) -> Any:
    """float32 unless asked, whatever the checkpoint's: Marian gives NaNs and loops in half precision."""
    model = _from_pretrained(auto_class, ref, dtype=dtype, weights_only=True, **options)
    return move_model(model, ref.name, device).eval().requires_grad_(False)
