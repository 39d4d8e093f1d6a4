"""`write_report`: compute the content of each section and render the page."""

from itertools import chain
from os import PathLike
from pathlib import Path

from wordgraft._io.display import escape_control_characters
from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import check_run, write_atomically
from wordgraft._runtime.validation import check_at_least, require_extra
from wordgraft._tables import Columns, parse_columns
from wordgraft.analysis import lexical
from wordgraft.errors import InputError, OutputError, format_count, format_option
from wordgraft.evaluation.benchmark import Benchmark, RatingSets, list_rating_sets
from wordgraft.evaluation.pairs import Taught, build_pair_lookups, read_taught_words, score_lookups
from wordgraft.evaluation.related import RelatedPairs, find_related_hits, score_related
from wordgraft.evaluation.scores import format_interval, format_score
from wordgraft.evaluation.scoring import open_named_sources
from wordgraft.evaluation.tasks import Paths, score_tasks
from wordgraft.graft.graft import Graft
from wordgraft.lexicon.languages import get_language_name
from wordgraft.report.category_map import build_category_map
from wordgraft.report.headline import build_headline
from wordgraft.report.pairs import build_pair_sections, summarize_queries
from wordgraft.report.scores import build_score_table, classify_change, find_untaught_keys
from wordgraft.report.tasks import list_tuning_tasks, select_tasks
from wordgraft.report.word_search import (
    build_word_search,
    count_dropped_words,
    read_excerpts,
    select_words,
)
from wordgraft.vectors.lookup import VectorsLike

# Any word up to this length fits on one line of a phone screen.
MAX_SHORT_WORD_LENGTH = 14


def write_report(
    before: VectorsLike,
    after: VectorsLike,
    path: AnyPath,
    on: RatingSets = None,
    *,
    classes: Paths = None,
    search: Paths = None,
    related: Paths = None,
    columns: Columns = None,
    ratings_are: str | None = None,
    taught: Taught | None = None,
    categories: tuple[str, str] = lexical.DEFAULT_CATEGORIES,
    language: str | None = None,
    seed: int = 0,
) -> None:
    """Write one HTML page that compares two sets of vectors and opens offline.

    Args:
        before: The original vectors, or their file.
        after: The changed vectors, or their file. Dimension, row order and keys may differ.
        path: The page to write. Its name ends in .html.
        on: Rated pairs of words or sentences: a name, a file or a `Benchmark`, or several. By
            default, the public sets of the vectors' language, even if other tasks are given. A
            public set that is unavailable is skipped, and the page says so under its headline.
        classes: Tables of texts and labels, for the accuracy of a classifier.
        search: Directories in BEIR's layout, for nDCG@10.
        related: Tables of query and target keys, for recall@20.
        columns: The tables' columns, by name or number from 1. With several kinds of task, a
            mapping from "on", "classes", "search", "related" or a file's name; otherwise they are
            for `on`.
        ratings_are: "similarities" or "distances", if the rating files do not show which.
        taught: A graft, its file, or words. The page then also scores the untaught words.
        categories: The two categories to map: nouns of the vectors' language or of English, or
            synset ids.
        language: The code of the vectors' language, such as "de". By default it is detected.
        seed: The random seed of the intervals, and of the folds of `classes` with no test split.

    Raises:
        InputError: An input or argument is invalid, or the vectors share fewer than two words.
        OutputError: `path` does not end in .html, is an input, or cannot be written.
        MissingExtraError: The `plot` extra is not installed.

    Example:
        ```py
        wordgraft.write_report("vectors.bin", "better.bin", "page.html", on="simlex")
        ```
    """
    require_extra("plot", "jinja2")
    # A mistyped path must not replace a vector file.
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"{path}: the report is a web page. Use a name that ends in .html.")
    if isinstance(categories, str) or not len(categories) == len(set(categories)) == 2:
        raise InputError(f"{format_option('categories')} takes two different nouns or synset ids.")
    check_at_least(0, seed=seed)
    on = list_rating_sets(on) if on else []
    task_paths = {"classes": classes, "search": search, "related": related}
    columns = parse_columns(columns, {"on": on, **task_paths}, "on")
    inputs = [before, after, on, *task_paths.values(), taught, getattr(taught, "path", None)]
    check_run(inputs, [path])

    sources = open_named_sources(after, baseline=before)
    baseline, changed = sources.values()
    if isinstance(taught, str | PathLike):
        taught = Graft.load(taught)
    # The page has no splits by source.
    taught_words = None if taught is None else read_taught_words(taught)._replace(by_source={})
    head = lexical.read_head(baseline)
    lexicon = lexical.detect_lexicon(baseline, language, head)
    language = lexical.get_key_language(lexicon)
    members = [lexical.list_members(name, lexicon) for name in categories] if lexicon else []

    selection = select_tasks(on, task_paths, columns, ratings_are, language)
    benchmarks = [task for task in selection.tasks if isinstance(task, Benchmark)]
    word_sets = [benchmark for benchmark in benchmarks if not benchmark.has_sentences]
    sentence_sets = [benchmark for benchmark in benchmarks if benchmark.has_sentences]
    related_sets = [task for task in selection.tasks if isinstance(task, RelatedPairs)]
    task_words = chain(*(task.words for task in word_sets), *(task.keys for task in related_sets))
    words = select_words(head.get_word_table(language), lexicon, sorted(set(task_words)))
    has_words = lexicon is not None or (words.has_word_keys and not related)
    del head

    # Only word pairs can be scored on the excerpts. The other tasks need the whole files.
    text_tasks = [
        task for task in selection.tasks if not isinstance(task, Benchmark | RelatedPairs)
    ]
    scores = list(score_tasks(text_tasks, sources, None, language, seed))
    query_sets = {}
    for task in related_sets:
        hits = find_related_hits(task, sources, language)
        scores += score_related(task, hits, taught_words, seed)
        query_sets[task.name] = summarize_queries(hits)
    sentence_lookups = build_pair_lookups(sentence_sets, sources, language)
    old, new = read_excerpts(sources, [*words.candidates, *chain(*members)], language)
    lookups = [old.lookup, new.lookup]
    by_benchmark = {benchmark: dict(zip(sources, lookups, strict=True)) for benchmark in word_sets}
    by_benchmark |= zip(sentence_sets, sentence_lookups, strict=True)
    for benchmark, by_source in by_benchmark.items():
        scores += score_lookups(benchmark, by_source, taught_words, seed)
    task_names = [task.name for task in selection.tasks]
    scores.sort(key=lambda score: task_names.index(score.benchmark))
    untaught_keys = {}
    if taught_words is not None:
        key_pair_tasks: list[Benchmark | RelatedPairs] = [*word_sets, *related_sets]
        untaught_keys = find_untaught_keys(key_pair_tasks, lookups, taught_words.words, lexicon)
    table = build_score_table(scores, untaught_keys)
    word_search = build_word_search(old, new, words, language)
    key_noun = "word" if has_words else "key"
    dropped_count = count_dropped_words(old, new)
    page = _render_page(
        headline=build_headline(table, selection.supplementary, dropped_count, key_noun),
        files=[old, new],
        language=lexicon and get_language_name(lexicon.language),
        key_noun=key_noun,
        dropped_count=dropped_count,
        selection=selection,
        has_word_sets=bool(word_sets),
        tuning_tasks=list_tuning_tasks([changed.provenance, getattr(taught, "provenance", {})]),
        scores=table,
        untaught_words=sorted(set(chain(*untaught_keys.values()))) if untaught_keys else None,
        **build_pair_sections(by_benchmark, table, lexicon, seed),
        query_sets=query_sets,
        search=word_search,
        categories=categories,
        category_map=build_category_map(lookups, categories, members, lexicon, word_search.keys),
    )
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _format_word(word: str) -> str:
    """Return the HTML of a user's word or text. `createWord` in search.js builds the same."""
    from markupsafe import Markup

    word = escape_control_characters(word)
    if len(word) <= MAX_SHORT_WORD_LENGTH:
        return Markup("<bdi>{}</bdi>").format(word)
    length = max(map(len, word.split(" ")))
    return Markup('<bdi class="long" style="--length:{}">{}</bdi>').format(length, word)


def _render_page(**context: object) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("wordgraft.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        text=escape_control_characters,
        word=_format_word,
        score=format_score,
        interval=format_interval,
        thousands="{:,}".format,
        count_of=format_count,
    )
    environment.globals.update(
        classify_change=classify_change, max_short_length=MAX_SHORT_WORD_LENGTH
    )
    return environment.get_template("page.html").render(context)
