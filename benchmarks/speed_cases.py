"""The table of cases that speed.py times.

A job is a string that starts with its kind:

    wordgraft ARGUMENTS     a command of this version, timed as a whole process
    release ARGUMENTS       the same for the version that `--release` names
    script CODE             Python code, timed as a whole process
    call SETUP; STATEMENT   Python code, of which only the last statement is timed
    query SETUP; FUNCTION   the same, as the mean time of FUNCTION(word) for many `words`

Code may use `wg` and the functions of speed_peers.py. `<NAME>` is the path of an input from
speed_inputs.py, `<out>` a new file's path without its extension, and `<graft:NAME>` the graft that
the default recipe fits to NAME.
"""

from typing import NamedTuple

RELEASE = "version 0.2.0"
GLOVE = "<glove.bin>"
SAMPLE = "<sample.bin>"
MODEL = "<data/static-model>"
MEN = "<data/similarity/EN-MEN-TR-3k.txt>"
WN18RR = "<data/graphs/wn18rr/train.txt>"


class Case(NamedTuple):
    """Our command, our Python call or both, and the peers' jobs by their labels."""

    name: str
    command: str | None = None
    call: str | None = None
    peers: dict[str, str] = {}  # noqa: RUF012  (never mutated)


def build_case(name: str, command: str, vectors: str, peers=None, call=True, **options) -> Case:
    """Return the case for a command and its function, whose keywords are the command's flags."""
    flags = [
        f"--{keyword.replace('_', '-')}" + ("" if value is True else f" {value}")
        for keyword, value in options.items()
    ]
    suffix = ".csv" if command == "predict" else "" if vectors == MODEL else ".bin"
    output = [] if command == "eval" else [f"-o <out>{suffix}"]
    function = {"eval": "evaluate", "predict": "predict_norms"}.get(command, command)
    code = f"call vectors = wg.load('{vectors}'); run = wg.{function}; run(vectors, **{options})"
    arguments = " ".join(["wordgraft", command, vectors, *flags, *output])
    return Case(name, arguments, code if call else None, peers or {})


def add_release(case: Case) -> Case:
    release = case.command.replace("wordgraft", "release", 1)
    return case._replace(peers={RELEASE: release, **case.peers})


def list_copy_peers(path: str) -> dict[str, str]:
    return {
        "gensim loads and saves": f"script convert_with_gensim('{path}', '<out>.bin')",
        "a plain copy": f"script import shutil; shutil.copyfile('{path}', '<out>')",
    }


def list_enrich_cases(size: str, path: str) -> list[Case]:
    peers = list_copy_peers(path)
    enrich = build_case(f"enrich, {size}", "enrich", path, peers, call=path == GLOVE)
    graft = f"<graft:{path.strip('<>')}>"
    apply = Case(f"apply, {size}", f"wordgraft apply {graft} {path} -o <out>.bin", peers=peers)
    return [add_release(enrich) if path == GLOVE else enrich, apply]


def list_query_cases(size: str, path: str) -> list[Case]:
    ours, gensim = f"vectors = wg.load('{path}')", f"vectors = load_with_gensim('{path}')"
    shared = f"{ours}; matrix = vectors.matrix"
    peers = {"gensim": f"query {gensim}; vectors.most_similar"}
    first_calls = "list(map(vectors.most_similar, ['dog', 'city']))"
    return [
        Case(f"most_similar, {size}", None, f"query {ours}; vectors.most_similar", peers),
        Case(
            f"most_similar, {size}, matrix in use",
            None,
            f"query {shared}; vectors.most_similar",
            peers,
        ),
        Case(
            f"the first two most_similar, {size}",
            call=f"call {ours}; {first_calls}",
            peers={"gensim": f"call {gensim}; {first_calls}"},
        ),
    ]


def build_conversion_case(name: str, path: str, suffix: str) -> Case:
    peers = {"gensim": f"script convert_with_gensim('{path}', '<out>{suffix}')"}
    return Case(name, f"wordgraft convert {path} <out>{suffix}", peers=peers)


def build_load_case(name: str, path: str) -> Case:
    peers = {"gensim": f"call import gensim; load_with_gensim('{path}')"}
    return Case(name, call=f"call load = wg.load; load('{path}')", peers=peers)


def list_item_cases(count: int) -> list[Case]:
    items, tags, pairs = f"<items-{count}.bin>", f"<tags-{count}.csv>", f"<pairs-{count}.tsv>"
    size = f"{count:,} items"
    return [
        build_case(f"--side table.csv, {size}", "enrich", items, side=tags),
        build_case(f"--side table.xlsx, {size}", "enrich", items, side=f"<tags-{count}.xlsx>"),
        build_case(f"--side --tune-on, {size}", "enrich", items, side=tags, tune_on=pairs),
        build_case(f"eval --related, {size}", "eval", items, related=pairs),
    ]


def build_corpus_case(name: str, vectors: str, count: int) -> Case:
    name = f"--corpus, {name}, {count:,} documents"
    return build_case(name, "enrich", vectors, recipe="sentences", corpus=f"<corpus-{count}.txt>")


def build_search_case(count: int) -> Case:
    task = f"<search-{count}>"
    peers = {"model2vec, pytrec_eval": f"script search_with_model2vec('{MODEL}', '{task}')"}
    return build_case(f"eval --search, {count:,} documents", "eval", MODEL, peers, search=task)


def build_classes_case(count: int, class_count: int) -> Case:
    task = f"<classes-{count}-{class_count}.tsv>"
    peers = {"model2vec, scikit-learn": f"script classify_with_sklearn('{MODEL}', '{task}')"}
    name = f"eval --classes, {count:,} texts in {class_count:,} classes"
    return build_case(name, "eval", MODEL, peers if class_count < 100 else {}, classes=task)


def build_norms_case(count: int, column_count: int) -> Case:
    norms, words = f"<norms-{count}-{column_count}.csv>", "<words-10000.txt>"
    name = f"predict --norms, {count:,} words, {column_count} incomplete columns"
    peers = {}
    if column_count == 1:
        name = f"predict --norms, {count:,} words, 1 column"
        peers["gensim, RidgeCV"] = f"script predict_with_sklearn('{GLOVE}', '{norms}', '{words}')"
    return build_case(name, "predict", GLOVE, peers, call=count < 10_000, norms=norms, words=words)


def list_own_word_cases(count: int) -> list[Case]:
    synonyms, glossary = f"<synonyms-{count}.txt>", f"<glossary-{count}.tsv>"
    options = {"synonyms": synonyms, "glossary": glossary, "add_words": True, "call": False}
    senses = f"<senses-{count // 5}.txt>"
    return [
        build_case(f"--synonyms --glossary, {count:,} lines each", "enrich", GLOVE, **options),
        build_case(f"compose, {count // 5:,} senses", "compose", GLOVE, call=False, words=senses),
    ]


GRAPH_FLAGS = "-o <out>.safetensors --dim 128 --negatives 32 --epochs 1"
GROUPS = {
    "enrich": [
        add_release(build_case("enrich, 20k rows", "enrich", SAMPLE)),
        *list_enrich_cases("343k rows", GLOVE),
        *list_enrich_cases("3M rows", "<repeated-3000000.bin>"),
        *list_enrich_cases("3M rows, rare tail", "<rare-3000000.bin>"),
        build_case(
            "enrich, 20k rows of width 3,072", "enrich", "<wide-20000-3072.bin>", call=False
        ),
    ],
    "recipes": [
        *(
            build_case(f"--recipe {recipe}, 343k rows", "enrich", GLOVE, call=False, recipe=recipe)
            for recipe in ("sentences", "mask-regression", "view")
        ),
        build_case("--recipe sentences, a static model", "enrich", MODEL, recipe="sentences"),
        build_corpus_case("a static model", MODEL, 10_000),
        build_corpus_case("a static model", MODEL, 100_000),
        build_corpus_case("343k rows", GLOVE, 10_000),
    ],
    "items": [*list_item_cases(10_000), *list_item_cases(100_000)],
    "words": [*list_own_word_cases(10_000), *list_own_word_cases(100_000)],
    "eval": [
        Case(
            "eval --on men, 343k rows",
            f"wordgraft eval {GLOVE} --on {MEN}",
            peers={"gensim": f"script load_with_gensim('{GLOVE}').evaluate_word_pairs('{MEN}')"},
        ),
        build_search_case(100_000),
        build_search_case(1_000_000),
        build_classes_case(5000, 77),
        build_classes_case(50_000, 77),
        build_classes_case(20_000, 200),
        build_classes_case(20_000, 2000),
        build_norms_case(1000, 1),
        build_norms_case(1000, 200),
        build_norms_case(10_000, 200),
    ],
    "queries": [
        *list_query_cases("20k rows", SAMPLE),
        *list_query_cases("343k rows", GLOVE),
        Case(
            "neighbours of 1,000 words, 343k rows",
            call=f"call vectors = wg.load('{GLOVE}'); vectors.neighbours(vectors.keys[:1000])",
        ),
    ],
    "files": [
        build_load_case("load binary, 343k rows", GLOVE),
        build_load_case("load .bin.gz, 343k rows", "<glove.bin.gz>"),
        build_conversion_case("convert text to binary, 20k rows", "<sample.txt>", ".bin"),
        build_conversion_case("convert binary to text, 20k rows", SAMPLE, ".txt"),
    ],
    "sources": [
        Case(
            "images, 200 photos",
            "wordgraft images <photos-200> -o <out>.safetensors",
            peers={"timm with a DataLoader": "script embed_with_timm('<photos-200>')"},
        ),
        Case(
            "TransE.fit, one epoch on WN18RR",
            call=f"call graph = wg.read_graph('{WN18RR}');"
            "fit = wg.TransE(dim=128, negatives=32, epochs=1).fit; fit(graph); fit(graph)",
            peers={"PyKEEN": f"call train = prepare_pykeen_epoch('{WN18RR}'); train()"},
        ),
        Case(
            "graph, one epoch on 3M triples", f"wordgraft graph <triples-3000000.tsv> {GRAPH_FLAGS}"
        ),
    ],
}
