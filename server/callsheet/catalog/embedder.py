"""A small sentence-embedding model, and its vectors on disk. Every call here blocks, so a thread makes them."""

import hashlib
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Padding, Tokenizer, Truncation

Vectors = NDArray[np.float32]

_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256
_BATCH = 8
_UNUSED_FOR_S = 30 * 86_400


class Embedder:
    def __init__(self, model: str, cache_folder: Path, on_progress: Callable[[int], None]) -> None:
        """`model` is a folder or a name on the Hugging Face hub. Raises whatever the libraries do."""
        tokenizer, weights = _files_of(model, on_progress)
        self._cache_folder = cache_folder
        self._identity = f"{model} {weights.stat().st_size}"
        pipeline = Tokenizer.from_file(str(tokenizer))
        pipeline.truncation, pipeline.padding = Truncation(_MAX_TOKENS), Padding()
        self._tokenizer = pipeline.compile()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The other cores are for the programs that are running.
        options.enable_cpu_mem_arena = False
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])

    def embed(self, texts: Sequence[str]) -> Vectors:
        """One unit vector for each text: the mean over its tokens."""
        encoded = self._tokenizer.encode_batch([text.encode("utf-8", "replace").decode() for text in texts])
        ids, mask = (np.array([getattr(e, name) for e in encoded], np.int64) for name in ("ids", "attention_mask"))
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        tokens = self._session.run(None, {each.name: offered[each.name] for each in self._session.get_inputs()})[0]
        return _unit((tokens * mask[:, :, None]).sum(axis=1))

    def embed_all(self, groups: Sequence[Sequence[str]], should_stop: Callable[[], bool]) -> Vectors | None:
        """One unit vector for each group of texts."""
        digest = hashlib.blake2b(ascii((self._identity, groups)).encode(), digest_size=16).hexdigest()
        file = self._cache_folder / f"{digest}.npy"
        with suppress(OSError, ValueError, EOFError):
            kept: Vectors = np.load(file)
            file.touch()
            return kept
        texts = sorted({text for group in groups for text in group}, key=len)  # so that a batch needs little padding
        embedded: dict[str, Vectors] = {}
        for start in range(0, len(texts), _BATCH):
            if should_stop():
                return None
            embedded.update(zip(batch := texts[start : start + _BATCH], self.embed(batch), strict=True))
        vectors = _unit(np.array([sum(embedded[text] for text in group) for group in groups]))
        with suppress(OSError):
            self._keep(file, vectors)
        return vectors

    def _keep(self, file: Path, vectors: Vectors) -> None:
        file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, exist_ok=True)
        draft = file.with_name(f"{os.getpid()}-{file.name}")
        draft.touch(mode=0o600)
        np.save(draft, vectors)
        draft.replace(file)
        for other in file.parent.iterdir():
            if time.time() - other.stat().st_mtime > _UNUSED_FOR_S:
                other.unlink()


def _unit(rows: NDArray[Any]) -> Vectors:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def _files_of(model: str, on_progress: Callable[[int], None]) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute():
        weights = next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)
        if weights is None or not (folder / "tokenizer.json").is_file():
            raise FileNotFoundError(f"{folder} needs tokenizer.json, and {' or '.join(_WEIGHTS)}")
        return folder / "tokenizer.json", weights
    weights = _download(model, _WEIGHTS[0], on_progress)
    return _download(model, "tokenizer.json", lambda _: None), weights


def _download(model: str, name: str, on_progress: Callable[[int], None]) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import tqdm

    class Progress(tqdm):
        """Reports whole percents, and draws nothing."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]
            self._done, self._total = options.get("initial") or 0, options.get("total")

        def update(self, n: float | None = 1) -> None:
            self._done += n or 0
            if self._total:
                on_progress(int(100 * self._done / self._total))

    if isinstance(cached := try_to_load_from_cache(model, name), str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    on_progress(0)
    file = Path(hf_hub_download(model, name, tqdm_class=Progress))
    on_progress(100)
    return file
