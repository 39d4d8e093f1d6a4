"""The ratings, texts, norms, graphs and photos that the benchmarks read.

Most of them state no licence, so they are fetched and not shipped. Every URL names a commit.
"""

import csv
import json
import shutil
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import pooch

from wordgraft.evaluation.registry import find_published_set, list_published_sets

GITHUB = "https://raw.githubusercontent.com"
MULTISIMLEX = f"{GITHUB}/concepticon/norare-data/9010c67/datasets/Vulic-2021-MultiSimLex/raw"
GUR350 = (
    f"{GITHUB}/dkpro/dkpro-similarity/b812ff0ccc34c11a3c1c9938cd36456f694a331f/"
    "dkpro-similarity-experiments-wordpairs-asl/src/main/resources/datasets/wordpairs/"
    "de_scaled/wortpaare350.gold.pos.txt"
)
STSB = f"{GITHUB}/PhilipMay/stsb-multi-mt/99a65f1b68667f69a57bea13f602c7c9c27a9fcd/data"
BANKING77 = (
    f"{GITHUB}/PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/"
    "banking_data"
)
AG_NEWS = (
    f"{GITHUB}/mhjabreel/CharCnn_Keras/555590db4219b1243abb1918effd6a7425a2d75f/"
    "data/ag_news_csv/test.csv"
)
CONCRETENESS = (
    f"{GITHUB}/ArtsEngine/concreteness/0e52728a0c419c7755924b6c8b9d467b3c01720b/"
    "Concreteness_ratings_Brysbaert_et_al_BRM.txt"
)
SENSE_NORMS = f"{GITHUB}/bodowinter/visual_dominance/fd14551b11c87474b6802355389c350543d85419/data"
WN18RR = f"{GITHUB}/TimDettmers/ConvE/f3c0eb286025410fa5b4c04696c918264163d0ca/WN18RR.tar.gz"
CODEX = f"{GITHUB}/tsafavi/codex/3132e426c2a6b643b70bad679905a3a6270be440/data"
PHOTOS = (
    "https://github.com/EliSchwartz/imagenet-sample-images/archive/"
    "27effe2573407702e0129dc5745058e1a233fb4d.zip"
)

MULTISIMLEX_COLUMNS = {"es": "SPA", "fi": "FIN", "ru": "RUS", "zh": "CMN"}
SIMLEX_NOUNS = slice(111, 777)  # It lists 111 pairs of adjectives, 666 of nouns, then the verbs.
SENSE_NORM_FILES = (
    "lynott_connell_2009_adj_norms.csv",
    "lynott_connell_2013_noun_norms.csv",
    "winter_2016_verb_norms.csv",
)
SENSES = ("visual", "haptic", "auditory", "gustatory", "olfactory")
SPLITS = ("train.txt", "valid.txt", "test.txt")


def download_file(directory: Path, url: str, name: str) -> Path:
    return Path(pooch.retrieve(url, known_hash=None, fname=name, path=directory / "downloads"))


def read_rows(path: Path, separator: str = ",") -> list[list[str]]:
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.reader(file, delimiter=separator))


def read_records(path: Path, separator: str = ",") -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file, delimiter=separator))


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def write_tsv(path: Path, rows: Iterable[Sequence[str]]) -> None:
    write_lines(path, ("\t".join(map(collapse_whitespace, row)) for row in rows))


def collapse_whitespace(text: str) -> str:
    return " ".join(text.split())


def fetch_ratings(directory: Path) -> None:
    """Copy every named set to where WORDGRAFT_DATA=DIRECTORY finds it."""
    (directory / "similarity").mkdir(exist_ok=True)
    for published in list_published_sets(language=None):
        shutil.copyfile(published.fetch_file(), directory / "similarity" / published.file)


def fetch_language_ratings(directory: Path) -> None:
    """Fetch the sets that have no name in `eval`."""
    target = directory / "languages"
    words = read_records(
        download_file(directory, f"{MULTISIMLEX}/translation.csv", "multisimlex-words.csv")
    )
    scores = read_records(
        download_file(directory, f"{MULTISIMLEX}/scores.csv", "multisimlex-scores.csv")
    )
    scores_by_id = {record["ID"]: record for record in scores}
    for language, column in MULTISIMLEX_COLUMNS.items():
        rows = [(w[f"{column} 1"], w[f"{column} 2"], scores_by_id[w["ID"]][column]) for w in words]
        write_tsv(target / f"{language}-multisimlex.tsv", rows)

    _, *gur350 = read_rows(download_file(directory, GUR350, "gur350.txt"), ":")
    write_tsv(target / "de-gur350.tsv", (row[:3] for row in gur350))

    lines = find_published_set("de-simlex").fetch_file().read_text(encoding="utf-8").splitlines()
    simlex = [line.split() for line in lines[1:]]
    simlex[SIMLEX_NOUNS] = [[cell.capitalize() for cell in row] for row in simlex[SIMLEX_NOUNS]]
    write_tsv(target / "de-simlex-cased.tsv", simlex)


def fetch_sentences(directory: Path) -> None:
    target = directory / "sentences"
    for split in ("dev", "test"):
        pairs = read_rows(
            download_file(directory, f"{STSB}/stsb-en-{split}.csv", f"stsb-{split}.csv")
        )
        write_tsv(target / f"stsb-{split}.tsv", [("a", "b", "score"), *pairs])

    intents = [("split", "label", "text")]
    for split in ("train", "test"):
        records = read_records(
            download_file(directory, f"{BANKING77}/{split}.csv", f"banking77-{split}.csv")
        )
        intents += [(split, record["category"], record["text"]) for record in records]
    write_tsv(target / "banking77.tsv", intents)

    # The official test file alone, with every other article to train on.
    topics = [("split", "label", "text")]
    for number, (label, title, body) in enumerate(
        read_rows(download_file(directory, AG_NEWS, "agnews.csv"))
    ):
        split = "train" if number % 2 else "test"
        topics.append((split, label, f"{title}. {body}".replace("\\", " ")))
    write_tsv(target / "agnews.tsv", topics)

    write_cranfield(target / "cranfield")


def write_cranfield(target: Path) -> None:
    """In BEIR's layout, with every grade of relevance as 1. An abstract begins with its title."""
    import ir_datasets

    cranfield = ir_datasets.load("cranfield")
    documents = [
        {"_id": document.doc_id, "title": "", "text": collapse_whitespace(document.text)}
        for document in cranfield.docs_iter()
    ]
    queries = [
        {"_id": q.query_id, "text": collapse_whitespace(q.text)} for q in cranfield.queries_iter()
    ]
    relevant = [(q.query_id, q.doc_id, "1") for q in cranfield.qrels_iter() if q.relevance > 0]
    write_lines(target / "corpus.jsonl", map(json.dumps, documents))
    write_lines(target / "queries.jsonl", map(json.dumps, queries))
    write_tsv(target / "qrels" / "test.tsv", [("query-id", "corpus-id", "score"), *relevant])


def fetch_norms(directory: Path) -> None:
    records = read_records(download_file(directory, CONCRETENESS, "concreteness.txt"), "\t")
    single = [(record["Word"], record["Conc.M"]) for record in records if record["Bigram"] == "0"]
    write_tsv(directory / "norms" / "concreteness.tsv", [("word", "concreteness"), *single])

    strengths: dict[str, list[str]] = {}
    for name in SENSE_NORM_FILES:
        for record in read_records(download_file(directory, f"{SENSE_NORMS}/{name}", name)):
            means = [record[f"{sense.capitalize()}StrengthMean"] for sense in SENSES]
            strengths.setdefault(record["Word"], means)
    rows = [(word, *means) for word, means in strengths.items()]
    write_tsv(directory / "norms" / "senses.tsv", [("word", *SENSES), *rows])


def fetch_graphs(directory: Path) -> None:
    archive = download_file(directory, WN18RR, "wn18rr.tar.gz")
    shutil.unpack_archive(archive, directory / "graphs" / "wn18rr", filter="data")

    codex = directory / "graphs" / "codex-s"
    entities = set()
    for name in SPLITS:
        triples = read_rows(
            download_file(directory, f"{CODEX}/triples/codex-s/{name}", f"codex-{name}"), "\t"
        )
        write_tsv(codex / name, triples)
        entities.update(entity for head, _, tail in triples for entity in (head, tail))
    types = download_file(directory, f"{CODEX}/types/entity2types.json", "codex-types.json")
    types_by_entity = json.loads(types.read_bytes())
    rows = [(entity, kind) for entity in sorted(entities) for kind in types_by_entity[entity]]
    write_tsv(codex / "types.tsv", rows)


def fetch_photos(directory: Path) -> None:
    """Fetch one photo for each of ImageNet's 1,000 classes, in a directory named by its synset."""
    with zipfile.ZipFile(download_file(directory, PHOTOS, "imagenet-sample-images.zip")) as archive:
        for member in archive.namelist():
            name = Path(member).name
            if name.endswith(".JPEG"):
                synset = directory / "imagenet-1k" / name.partition("_")[0]
                synset.mkdir(parents=True, exist_ok=True)
                (synset / name).write_bytes(archive.read(member))
