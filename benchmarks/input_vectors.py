"""The vector files that the benchmarks enrich, from spaCy's pipelines, NLTK and model2vec."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import wordgraft as wg

if TYPE_CHECKING:
    from spacy.vocab import Vocab

ENGLISH_PIPELINE = "en_core_web_lg-3.8.0"
# German, Finnish and Russian have a row for each word. The `md` pipelines share 20,000 rows.
PIPELINES = {
    "ca": "ca_core_news_md-3.8.0",
    "de": "de_core_news_lg-3.8.0",
    "es": "es_core_news_md-3.8.0",
    "fi": "fi_core_news_lg-3.8.0",
    "pt": "pt_core_news_md-3.8.0",
    "ru": "ru_core_news_lg-3.4.0",
    "zh": "zh_core_web_md-3.8.0",
}
LANGUAGE_WORDS = 200_000
FLORET_BATCH = 5_000
SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fetch_english(directory: Path) -> None:
    """Write glove-343k.bin and word2vec-44k.txt."""
    import nltk

    extract_one_word_per_row(load_pipeline_vocab(directory, ENGLISH_PIPELINE)).save(
        directory / "glove-343k.bin"
    )

    downloads = directory / "downloads"
    sample = downloads / "models" / "word2vec_sample" / "pruned.word2vec.txt"
    if not sample.exists():
        nltk.download("word2vec_sample", download_dir=downloads, raise_on_error=True)
    shutil.copyfile(sample, directory / "word2vec-44k.txt")


def fetch_other_languages(directory: Path) -> None:
    """Write de.bin, es.bin and so on, each with a language's commonest words."""
    for language, pipeline in PIPELINES.items():
        vocab = load_pipeline_vocab(directory, pipeline)
        if vocab.vectors.mode == "floret":
            vectors = compose_floret_words(vocab, language)
        else:
            vectors = extract_stored_words(vocab, language)
        vectors.save(directory / f"{language}.bin")


def distill_static_model(directory: Path) -> None:
    from model2vec.distill import distill

    model = distill(SENTENCE_MODEL, pca_dims=256, quantize_to="float16")
    model.save_pretrained(directory / "static-model")


def load_pipeline_vocab(directory: Path, pipeline: str) -> "Vocab":
    """Load only the vocabulary, which needs no tokenizer and loads across spaCy's versions."""
    from spacy.vocab import Vocab

    package = directory / "downloads" / pipeline
    if not package.exists():
        download = [sys.executable, "-m", "spacy", "download", pipeline, "--direct"]
        subprocess.run([*download, "--no-deps", "--target", package], check=True)
    name = pipeline.partition("-")[0]
    return Vocab().from_disk(package / name / pipeline / "vocab", exclude=["lookups"])


def is_one_word(text: str) -> bool:
    return text.split() == [text]


def extract_one_word_per_row(vocab: "Vocab") -> wg.Vectors:
    """Case variants share a row in the English pipeline. Keep the lower-case one."""
    row_by_key = vocab.vectors.key2row
    word_by_row: dict[int, str] = {}
    for word in filter(is_one_word, vocab.strings):
        row = row_by_key.get(vocab.strings[word])
        if row is not None and (word.islower() or row not in word_by_row):
            word_by_row[row] = word
    rows = sorted(word_by_row)
    return wg.Vectors([word_by_row[row] for row in rows], vocab.vectors.data[rows])


def extract_stored_words(vocab: "Vocab", language: str) -> wg.Vectors:
    import wordfreq

    keyed = vocab.vectors.key2row.items()
    row_by_key = {vocab.strings[key]: row for key, row in keyed if key in vocab.strings}
    words = list(filter(is_one_word, row_by_key))
    if language == "ru":  # The others list their commonest words first; this one is alphabetical.
        frequency = wordfreq.get_frequency_dict(language, "large")
        words.sort(key=lambda word: frequency.get(word, 0), reverse=True)
    del words[LANGUAGE_WORDS:]
    return wg.Vectors(words, vocab.vectors.data[[row_by_key[word] for word in words]])


def compose_floret_words(vocab: "Vocab", language: str) -> wg.Vectors:
    """floret stores n-grams and no words, so the words come from a frequency list."""
    import wordfreq

    common = wordfreq.top_n_list(language, 2 * LANGUAGE_WORDS, "large")
    words = list(filter(is_one_word, common))[:LANGUAGE_WORDS]
    batches = [words[start : start + FLORET_BATCH] for start in range(0, len(words), FLORET_BATCH)]
    return wg.Vectors(words, np.vstack([vocab.vectors.get_batch(batch) for batch in batches]))
