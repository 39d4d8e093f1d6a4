"""The texts that the teacher table is distilled from, and the teacher's cached vectors for them."""

import hashlib
import re
from pathlib import Path

import numpy as np
import polars as pl
from wordnet_database import PARTS_OF_SPEECH

from wordgraft._math.linalg import Matrix

TEXTS_PER_FILE = 8192


def read_wordnet_texts(directory: Path) -> tuple[list[str], list[tuple[str, str]]]:
    """Return WordNet's examples, and each synset's "lemma, lemma" with its definition."""
    examples = []
    definitions = []
    for name in PARTS_OF_SPEECH.values():
        for line in (directory / f"data.{name}").read_text("latin-1").splitlines():
            if line.startswith(" "):
                continue
            head, gloss = line.split(" | ", 1)
            fields = head.split()
            spellings = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            lemmas = re.sub(r"\((a|p|ip)\)", "", ", ".join(spellings)).replace("_", " ")
            definition = re.split(r'(?:^|[;:,]) *"', gloss, maxsplit=1)[0].strip(" ;")
            definitions.append((lemmas, definition))
            examples += re.findall(r'"([^"]+)"', gloss)
    return examples, definitions


def encode_with_teacher(model: str, texts: list[str], cache: Path) -> Matrix:
    """Return the model's vector for each text. Only texts that the cache lacks are encoded."""
    directory = cache / model.rpartition("/")[2]
    directory.mkdir(parents=True, exist_ok=True)
    cached = {
        text for path in directory.glob("*.parquet") for text in pl.read_parquet(path)["text"]
    }
    missing = [text for text in dict.fromkeys(texts) if text not in cached]
    if missing:
        _encode_into_cache(model, missing, directory)
    table = pl.read_parquet(directory / "*.parquet").unique("text")
    matches = pl.DataFrame({"text": texts}).join(table, on="text", maintain_order="left")
    return np.asarray(matches["vector"].to_numpy(), np.float32)


def _encode_into_cache(model: str, texts: list[str], directory: Path) -> None:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(model)
    for start in range(0, len(texts), TEXTS_PER_FILE):
        # Batches of equal token counts waste no time on padding.
        part = pl.DataFrame({"text": texts[start : start + TEXTS_PER_FILE]})
        tokens = encoder.tokenizer(part["text"].to_list(), return_length=True)["length"]
        groups = part.with_columns(tokens=pl.Series(tokens)).partition_by("tokens")
        encoded = [
            group.select(
                "text", vector=pl.Series(encoder.encode(group["text"].to_list(), batch_size=64))
            )
            for group in groups
        ]
        name = hashlib.sha256("\n".join(part["text"]).encode()).hexdigest()[:16]
        pl.concat(encoded).write_parquet(directory / f"{name}.part")
        (directory / f"{name}.part").rename(directory / f"{name}.parquet")
        print(f"{start + len(part):,} of {len(texts):,} texts encoded", flush=True)
