"""The demo's fit on the bundled sample, with some words hidden from every source."""

from dataclasses import dataclass

import numpy as np

from wordgraft._math.linalg import normalize_rows
from wordgraft.api import enrich, fit
from wordgraft.bundled import sample
from wordgraft.graft.graft import Graft
from wordgraft.lexicon import WordNet
from wordgraft.lexicon.wordnet import FUNCTION_WORDS
from wordgraft.vectors import Vectors

KNOWN_WORDS = ("difficult", "cheap", "buy", "apple")
# The teacher knows nearly all of so small a sample, so unknown words have to be made by hiding.
HIDDEN_WORDS = ("skype", "nascar", "minecraft", "angry")
HIDE_ONE_IN = 10


@dataclass(frozen=True, eq=False)
class Demo:
    """The sample before and after enriching."""

    before: Vectors
    whitened: Vectors
    after: Vectors
    graft: Graft
    synonyms: dict[str, set[str]]
    """More words that were hidden from every source, with the synonyms that the fit never saw."""

    def compute_synonym_rank(self, vectors: Vectors) -> int:
        """Return the median rank of a hidden word's synonyms among its neighbors."""
        directions = normalize_rows(vectors.matrix)
        cosines = normalize_rows(vectors[list(self.synonyms)]) @ directions.T
        # The word itself is nearer than any other, so the nearest neighbour has rank 1.
        ranks = [
            np.count_nonzero(row > row[vectors.index[synonym]])
            for row, synonyms in zip(cosines, self.synonyms.values(), strict=True)
            for synonym in synonyms
        ]
        return int(np.median(ranks))


def run_demo() -> Demo:
    """Enrich the sample, with one word in HIDE_ONE_IN held out."""
    before = sample()
    held_out = set(before.keys[::HIDE_ONE_IN]) - FUNCTION_WORDS - {*KNOWN_WORDS, *HIDDEN_WORDS}
    synonyms = {
        word: lemmas for word in sorted(held_out) if (lemmas := _find_synonyms(word, before))
    }
    graft = fit(before, hold_out=[*HIDDEN_WORDS, *synonyms])
    return Demo(before, enrich(before, "whiten"), graft.apply(before), graft, synonyms)


def _find_synonyms(word: str, vectors: Vectors) -> set[str]:
    wordnet = WordNet.bundled()
    lemmas = (lemma for synset in wordnet.synsets_of(word) for lemma in wordnet.lemmas_of(synset))
    return {lemma for lemma in lemmas if lemma in vectors and lemma != word}
