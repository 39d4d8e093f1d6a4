"""WordNet 3.0 as four tables, and the English lexicon that is built from them."""

from collections import defaultdict
from dataclasses import dataclass, fields
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from wordgraft._math.linalg import Indices
from wordgraft._runtime.forking import check_not_forked
from wordgraft.bundled import DATA
from wordgraft.lexicon.lemmatization import lemmatize_english
from wordgraft.lexicon.lexicon import Concepts, Lexicon, build_sense_table

DEFINITIONS_PATH = DATA / "wordnet" / "definitions.parquet"
_NOUN_PERSON = 18  # WordNet's lexicographer file number.

# WordNet lists only rare senses of these ("he" is helium, "in" an inch), or too many to select one.
FUNCTION_WORDS = frozenset(
    """
    a an the this that these those some any no each every either neither both all another such
    i me my mine myself you your yours yourself he him his himself she her hers herself it its
    itself we us our ours ourselves they them their theirs themselves who whom whose which what
    be am is are was were been being have has had having do does did doing done
    will would shall should can could may might must ought
    and or but nor if as so than then because while although though whether unless until since yet
    at by for from in into of off on onto out over to up with within without about above after
    against among before below between down during through under upon via per
    not there here when where why how also too very just
    """.split()  # noqa: SIM905 (a list of 150 quoted words is harder to read)
)


@dataclass(frozen=True, eq=False, repr=False)
class WordNet:
    """WordNet as Polars tables. A synset is its row in `synsets`. Phrases are joined with "_".

    Attributes:
        synsets: `id` ("n02084071"), `pos` (n, v, a or r), `lexfile` and `gloss` (no examples).
        senses: `lemma` (lower case), `spelling`, `synset`, `pos`, `rank` (0 for the lemma's
            commonest sense in that part of speech) and `count` (of tagged uses).
        pointers: `source`, `target` and `relation`. `source_lemma` and `target_lemma` are null
            unless the pointer joins two words, not two whole synsets.
        irregular: `form`, `lemma` and `pos` ("bought", "buy", "v").
    """

    synsets: pl.DataFrame
    senses: pl.DataFrame
    pointers: pl.DataFrame
    irregular: pl.DataFrame

    @classmethod
    @cache
    def bundled(cls) -> Self:
        """Return the bundled WordNet 3.0, which is loaded once per process."""
        check_not_forked()
        paths = [DATA / "wordnet" / f"{field.name}.parquet" for field in fields(cls)]
        return cls(*(pl.read_parquet(path, glob=False) for path in paths))

    def save(self, directory: Path) -> None:
        """Write each table to a Parquet file.

        Args:
            directory: The output directory, which is created if it is missing.
        """
        directory.mkdir(exist_ok=True)
        for field in fields(self):
            path = directory / f"{field.name}.parquet"
            getattr(self, field.name).write_parquet(path, compression_level=22, statistics=False)

    def __len__(self) -> int:
        return len(self.synsets)

    @cached_property
    def ids(self) -> list[str]:
        """The id of each synset."""
        return self.synsets["id"].to_list()

    @cached_property
    def index(self) -> dict[str, int]:
        """The row of each synset id."""
        return {synset_id: row for row, synset_id in enumerate(self.ids)}

    @cached_property
    def children(self) -> list[list[int]]:
        """The direct hyponyms and instances of each synset."""
        children: list[list[int]] = [[] for _ in range(len(self))]
        for parent, child in np.column_stack(self.links("hyponym", "instance_hyponym")).tolist():
            children[parent].append(child)
        return children

    def synsets_of(self, word: str, pos: str | None = None) -> list[int]:
        """Look up a lemma's synsets.

        Args:
            word: The lemma, in any case.
            pos: "n", "v", "a" or "r". By default, all four in that order.

        Returns:
            Synset rows, commonest first within each part of speech.
        """
        synsets = self._synsets_by_lemma.get(word.lower().replace(" ", "_"), [])
        return [synset for synset in synsets if pos in (None, self.ids[synset][0])]

    def lemmas_of(self, synset: int) -> list[str]:
        """Look up a synset's lemmas.

        Args:
            synset: A synset row.

        Returns:
            The lemmas, in WordNet's spelling and order.
        """
        return self._spellings_by_synset[synset]

    def links(self, *relations: str) -> tuple[Indices, Indices]:
        """Select pointers by relation.

        Args:
            *relations: Names such as "hypernym".

        Returns:
            The pointers' source rows and target rows.
        """
        pointers = self.pointers.filter(pl.col("relation").is_in(relations))
        sources, targets = pointers.select("source", "target").to_numpy().astype(np.intp).T
        return sources, targets

    def descendants(self, synset: int) -> set[int]:
        """Find a synset's direct and indirect hyponyms and instances.

        Args:
            synset: A synset row.

        Returns:
            Synset rows, without `synset` itself.
        """
        visited: set[int] = set()
        frontier = {synset}
        while frontier:
            frontier = {child for parent in frontier for child in self.children[parent]} - visited
            visited |= frontier
        return visited - {synset}

    @cached_property
    def _synsets_by_lemma(self) -> dict[str, list[int]]:
        ordered = self.senses.sort(pl.col("pos").cast(pl.Enum(list("nvar"))), "rank")
        synsets = defaultdict(list)
        for lemma, synset in ordered.select("lemma", "synset").iter_rows():
            synsets[lemma].append(synset)
        return synsets

    @cached_property
    def _spellings_by_synset(self) -> list[list[str]]:
        spellings: list[list[str]] = [[] for _ in range(len(self))]
        for spelling, synset in self.senses.select("spelling", "synset").iter_rows():
            spellings[synset].append(spelling)
        return spellings


@cache
def load_wordnet_concepts() -> Concepts:
    """Return WordNet's synsets as the concepts that all bundled lexicons share."""
    wordnet = WordNet.bundled()
    links = wordnet.pointers.select("source", "target", "relation")
    return Concepts(wordnet.synsets["id"], links)


def find_person_synsets() -> NDArray[np.bool]:
    """Return whether each synset is a kind of person."""
    return (WordNet.bundled().synsets["lexfile"] == _NOUN_PERSON).to_numpy()


@cache
def load_english_lexicon() -> Lexicon:
    """Return the English lexicon, which is loaded once per process."""
    wordnet = WordNet.bundled()
    # Most senses were never tagged, so their rank approximates a count.
    uses = pl.col("count") + 1 / (1 + pl.col("rank"))
    senses = build_sense_table(wordnet.senses.with_columns(concept="synset", weight=uses.sqrt()))
    definitions = pl.read_parquet(DEFINITIONS_PATH, glob=False).explode("concept")
    return Lexicon(
        name="WordNet",
        language="en",
        concepts=load_wordnet_concepts(),
        senses=senses,
        definitions=definitions.select("concept", "form"),
        antonyms=_find_antonyms(wordnet),
        lemmatize=partial(lemmatize_english, irregular=wordnet.irregular),
        function_words=FUNCTION_WORDS,
        content_pattern=r"\p{L}.*\p{L}",  # Single letters and numbers have only rare senses.
    )


def extract_defining_words(definitions: pl.Series) -> pl.DataFrame:
    """Return `concept` and `form` for each distinct word of each definition."""
    words = definitions.str.to_lowercase().str.extract_all("[a-z]+").list.unique()
    return words.alias("form").to_frame().with_row_index("concept").explode("form").drop_nulls()


def _find_antonyms(wordnet: WordNet) -> pl.DataFrame:
    senses = wordnet.senses.select("synset", "lemma").with_row_index("sense")
    pairs = wordnet.pointers.filter(pl.col("relation") == "antonym")
    for end in ("source", "target"):
        endpoints = senses.rename({"synset": end, "lemma": f"{end}_lemma", "sense": f"{end}_sense"})
        pairs = pairs.join(endpoints, on=[end, f"{end}_lemma"])
    return pairs.select(source="source_sense", target="target_sense")
