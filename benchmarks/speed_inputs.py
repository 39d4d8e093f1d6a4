"""The inputs of speed_cases.py, which are generated once and then kept in the work directory."""

import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

import wordgraft as wg
from wordgraft.formats import Block, write_vectors

MIN_SCALED_COUNT = 200
MAX_CLUSTER_COUNT = 200


@dataclass
class Inputs:
    """`get_path("corpus-1000.txt")` calls `write_corpus(path, 1000)` unless the file exists."""

    vectors_path: Path
    data_directory: Path
    work_directory: Path
    scale: float
    """A factor for the first number in each name, which is a row count."""

    def get_path(self, name: str) -> Path:
        """Return the path of a generated input, or of `data/NAME` in the data directory."""
        if name.startswith("data/"):
            return self.data_directory / name.removeprefix("data/")
        path = self.work_directory / name
        if not path.exists():
            kind, *numbers = name.partition(".")[0].split("-")
            counts = list(map(int, numbers))
            if counts:
                counts[0] = max(round(counts[0] * self.scale), MIN_SCALED_COUNT)
            temporary_path = path.with_name(f"incomplete-{name}")
            getattr(self, f"write_{kind}")(temporary_path, *counts)
            temporary_path.rename(path)
        return path

    def write_glove(self, path: Path) -> None:
        (wg.load(self.vectors_path) if self.scale >= 1 else wg.sample()).save(path)

    def write_sample(self, path: Path) -> None:
        wg.sample().save(path)

    def write_wide(self, path: Path, row_count: int, width: int) -> None:
        """Project the bundled sample at random, and add noise so that it has full rank."""
        sample = wg.sample().select_rows(range(row_count))
        random = np.random.default_rng(0)
        rows = sample.matrix @ random.standard_normal((sample.width, width), np.float32)
        rows += rows.std() / 2 * random.standard_normal(rows.shape, np.float32)
        wg.Vectors(sample.keys, rows).save(path)

    def write_repeated(self, path: Path, row_count: int, tail: wg.Vectors | None = None) -> None:
        """Write the vectors, then copies of `tail` or of all rows under keys such as `cat__1`."""
        vectors = self._vectors

        def iter_blocks() -> Iterator[Block]:
            yield from vectors.blocks()
            repeated = tail or vectors
            for copy, start in enumerate(range(len(vectors), row_count, len(repeated)), 1):
                for keys, rows in repeated.select_rows(
                    range(len(repeated))[: row_count - start]
                ).blocks():
                    yield Block([f"{key}__{copy}" for key in keys], rows)

        write_vectors(path, iter_blocks(), vectors.width)

    def write_rare(self, path: Path, row_count: int) -> None:
        """Repeat only the untaught words, as a real large file ends in rare words and names."""
        vectors = self._vectors
        taught = wg.fit(vectors).taught
        self.write_repeated(path, row_count, vectors.select(lambda key: key not in taught))

    def write_items(self, path: Path, count: int) -> None:
        """Write item vectors around the centers of their clusters."""
        random = np.random.default_rng(0)
        centers = random.standard_normal((MAX_CLUSTER_COUNT, 64))
        rows = centers[_assign_clusters(count)] + random.standard_normal((count, 64))
        wg.Vectors([f"item{index}" for index in range(count)], rows).save(path)

    def write_tags(self, path: Path, count: int) -> None:
        """Give every second item its cluster's tag and a random one, a category and a price."""
        random = np.random.default_rng(0)
        items = np.arange(0, count, 2)
        clusters = _assign_clusters(count)[items]
        tags = map("tag{}|tag{}".format, clusters, random.choice(clusters, len(items)))
        table = pl.DataFrame({"item": [f"item{index}" for index in items], "tags": list(tags)})
        table = table.with_columns(
            category=pl.format("category{}", pl.lit(clusters % 20)),
            price=(clusters % 100 + random.random(len(items))).round(2),
        )
        table.write_excel(path) if path.suffix == ".xlsx" else table.write_csv(path)

    def write_pairs(self, path: Path, count: int) -> None:
        """Pair every second item with another item of its cluster."""
        queries = np.arange(0, count - 1, 2)
        _write_lines(path, ["query\ttarget", *map("item{}\titem{}".format, queries, queries + 1)])

    def write_corpus(self, path: Path, count: int) -> None:
        _write_lines(path, self._sample_texts(count, 100))

    def write_synonyms(self, path: Path, count: int) -> None:
        """Write groups of three terms, of which the last is a phrase that the vectors lack."""
        _write_lines(path, map("{}, {}, {} {}".format, *self._sample_words((4, count))))

    def write_glossary(self, path: Path, count: int) -> None:
        wordnet = wg.WordNet.bundled()
        senses = wordnet.senses.unique("lemma", keep="first", maintain_order=True)
        senses = senses.sample(count, seed=0)
        definitions = wordnet.synsets["gloss"].gather(senses["synset"])
        _write_lines(path, senses["lemma"].str.replace_all("_", " ") + "\t" + definitions)

    def write_senses(self, path: Path, count: int) -> None:
        _write_lines(path, wg.WordNet.bundled().synsets["id"].sample(count, seed=0))

    def write_words(self, path: Path, count: int) -> None:
        _write_lines(path, ["word", *self._sample_words(count, replace=False)])

    def write_norms(self, path: Path, count: int, column_count: int) -> None:
        """Write noisy linear ratings. If there are several columns, a fifth of each is blank."""
        random = np.random.default_rng(0)
        words = self._sample_words(count, replace=False).tolist()
        ratings = self._vectors[words] @ random.standard_normal((self._vectors.width, column_count))
        ratings += ratings.std() / 2 * random.standard_normal(ratings.shape)
        if column_count > 1:
            ratings[random.random(ratings.shape) < 0.2] = np.nan
        table = pl.DataFrame(ratings.round(2), orient="row").fill_nan(None)
        table.insert_column(0, pl.Series("word", words)).write_csv(path)

    def write_classes(self, path: Path, count: int, class_count: int) -> None:
        """Write texts of six words that are sampled from their class's twelve, and six others."""
        random = np.random.default_rng(0)
        labels = np.arange(count) % min(class_count, count // 5)
        keywords = self._sample_words((class_count, 12))
        keywords = keywords[labels[:, None], random.integers(12, size=(count, 6))]
        texts = map("{} {}".format, map(" ".join, keywords), self._sample_texts(count, 6))
        splits = np.where(np.arange(count) < 0.8 * count, "train", "test")
        lines = map("{}\tclass{}\t{}".format, splits, labels, texts)
        _write_lines(path, ["split\tlabel\ttext", *(line.replace('"', "") for line in lines)])

    def write_search(self, path: Path, count: int) -> None:
        """Write Cranfield, with other texts added up to `count` documents."""
        cranfield = self.data_directory / "sentences" / "cranfield"
        (path / "qrels").mkdir(parents=True, exist_ok=True)
        for name in ("queries.jsonl", "qrels/test.tsv"):
            shutil.copyfile(cranfield / name, path / name)
        lines = (cranfield / "corpus.jsonl").read_text("utf-8").splitlines()
        texts = enumerate(self._sample_texts(max(count - len(lines), 0), 30))
        lines += (json.dumps({"_id": f"added {index}", "text": text}) for index, text in texts)
        _write_lines(path / "corpus.jsonl", lines)

    def write_triples(self, path: Path, count: int) -> None:
        """Write four triples per head. Tails and relations are skewed, as in real graphs."""
        relations, tails = np.random.default_rng(0).random((2, count)) ** 4 * [[600], [count // 4]]
        columns = np.arange(count) // 4, relations.astype(int), tails.astype(int)
        _write_lines(path, map("Entity_{}\trelation{}\tEntity_{}".format, *columns))

    def write_photos(self, path: Path, count: int) -> None:
        """Write smooth random JPEGs of ImageNet's typical size, ten per class."""
        from PIL import Image

        pixels = np.random.default_rng(0).integers(256, size=(count, 48, 64, 3), dtype=np.uint8)
        for index, image in enumerate(map(Image.fromarray, pixels)):
            (directory := path / f"class{index // 10}").mkdir(parents=True, exist_ok=True)
            image.resize((500, 375)).save(directory / f"{index}.jpg")

    def _sample_words(self, shape: int | tuple[int, int], replace: bool = True) -> np.ndarray:
        keys = pl.Series(self._vectors.keys)
        words = keys.filter(keys.str.contains("^[a-z]+$")).to_numpy()
        return np.random.default_rng(0).choice(words, shape, replace)

    def _sample_texts(self, count: int, length: int) -> Iterator[str]:
        """Yield spans of `length` words from AG News and WordNet's definitions."""
        path = self.data_directory / "sentences" / "agnews.tsv"
        news = pl.read_csv(path, separator="\t", quote_char=None)["text"]
        words = " ".join([*news, *wg.WordNet.bundled().synsets["gloss"]]).split()
        starts = np.random.default_rng(0).integers(len(words) - length, size=count)
        return (" ".join(words[start : start + length]) for start in starts.tolist())

    @cached_property
    def _vectors(self) -> wg.Vectors:
        return wg.load(self.get_path("glove.bin"))


def _assign_clusters(item_count: int) -> np.ndarray:
    """Return each item's cluster. Items 2i and 2i + 1 are in the same one."""
    return np.arange(item_count) // 2 % min(MAX_CLUSTER_COUNT, item_count // 50)


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
