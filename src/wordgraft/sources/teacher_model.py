"""The user's teacher: any model that sentence-transformers loads without running its code."""

import os
from pathlib import Path

import numpy as np

from wordgraft._io.inputs import AnyPath
from wordgraft._math.linalg import Matrix
from wordgraft._runtime.progress import track_progress
from wordgraft._runtime.validation import require_extra
from wordgraft.errors import InputError, format_option

_TEXTS_PER_CALL = 512


class TeacherModel:
    """A sentence-transformers model, from a directory or by its name on the Hugging Face hub.

    Attributes:
        name: The model's name or path.
        device: The device that it runs on, such as "cuda:0". By default a GPU is preferred.
    """

    def __init__(self, model: AnyPath, device: str | None = None) -> None:
        require_extra("teacher", "sentence_transformers")
        from sentence_transformers import SentenceTransformer

        self.name = os.fspath(model)
        directory = Path(model).expanduser()
        try:
            self._model = SentenceTransformer(
                str(directory) if directory.exists() else self.name,
                device=device,
                trust_remote_code=False,
            )
        except Exception as error:  # The hub, transformers and PyTorch raise unrelated types.
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"{format_option('teacher', self.name)} could not be loaded ({cause}). Give the "
                "name or directory of a sentence-transformers model without custom code, and an "
                "available device."
            ) from error
        self.device = str(self._model.device)

    def encode(self, texts: list[str]) -> Matrix:
        """Encode `texts` as documents, and return a matrix of shape `(len(texts), dimension)`."""
        # Sorting by length minimizes padding.
        order = np.argsort([-len(text) for text in texts], kind="stable")
        prompt = self._get_document_prompt()
        parts = []
        with track_progress("Encoding with the teacher", total=sum(map(len, texts))) as advance:
            for start in range(0, len(texts), _TEXTS_PER_CALL):
                batch = [texts[index] for index in order[start : start + _TEXTS_PER_CALL]]
                rows = self._model.encode_document(batch, prompt=prompt, show_progress_bar=False)
                parts.append(rows)
                advance(sum(map(len, batch)))
        matrix = np.concatenate(parts, dtype=np.float32)[np.argsort(order)]
        if not np.isfinite(matrix).all():
            raise InputError(
                f"{self.name} returned NaN for a text. Try {format_option('device', 'cpu')}."
            )
        return matrix

    def _get_document_prompt(self) -> str:
        # The library gives every model an empty "document" prompt, which would hide the others.
        names = ("document", "passage", "corpus", self._model.default_prompt_name)
        prompts = (self._model.prompts.get(name) for name in names if name and name != "query")
        return next(filter(None, prompts), "")
