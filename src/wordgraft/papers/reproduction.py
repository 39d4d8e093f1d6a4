"""`reproduce`: validate the arguments, run one paper's experiments, and write the results."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from wordgraft._io.inputs import AnyPath
from wordgraft._io.outputs import OutputDirectory, check_run, write_directory
from wordgraft._runtime.validation import check_at_least, check_choice, require_extra
from wordgraft.analysis.lexical import DEFAULT_CATEGORIES, category_words
from wordgraft.errors import FitError, InputError, format_option, warn
from wordgraft.evaluation import load_benchmark
from wordgraft.graft.data import Check
from wordgraft.lexicon.detection import detect_language
from wordgraft.papers import both2017, view
from wordgraft.papers.categories import map_categories
from wordgraft.papers.document import PUBLISHED, Row, Section, Value, write_document
from wordgraft.papers.experiment import Experiment
from wordgraft.recipes.published import convert_sources
from wordgraft.sources.context import FitContext, align_sources
from wordgraft.sources.registry import Sources, open_sources
from wordgraft.sources.source import SourceConfig
from wordgraft.vectors import VectorSource, open_vectors
from wordgraft.vectors.provenance import shorten_names

TITLES = {
    "both2017": "Both, Thoma and Rettinger (2017): cross-modal knowledge transfer",
    "view": "Hasegawa, Kobayashi and Hayashi (2017): ViEW, visually enhanced word embeddings",
}


def reproduce(
    paper: str,
    text: AnyPath | VectorSource,
    output: AnyPath,
    *,
    images: Sources | None = None,
    graph: Sources | None = None,
    categories: tuple[str, str] | None = None,
    seed: int = 0,
    device: str = "cpu",
) -> Path:
    """Write a paper's tables and figures into a directory.

    Args:
        paper: "both2017" or "view".
        text: English word vectors, or their file.
        output: The directory for PAPER.md, PAPER.json, and the figure as PNG, SVG, PDF and CSV.
        images: As for `fit`. For "view", the first replaces ImageNet and a second ESP-Game.
        graph: As for `fit`. Only "both2017" uses it.
        categories: Two WordNet nouns or synset ids for the map of "both2017".
        seed: The random seed of the networks, the controls, the intervals and the figures.
        device: The training device: "cpu", "cuda" or "mps".

    Returns:
        The path of PAPER.md.

    Raises:
        InputError: An input or argument is invalid, or a rating set is unavailable.
        FitError: No source of images passes the self-check, or the sources share no word.
        OutputError: `output` cannot be written.
        MissingExtraError: The `neural` or `plot` extra is not installed.
    """
    check_choice("paper", paper, TITLES)
    check_at_least(0, seed=seed)
    require_extra("neural,plot", "torch", "matplotlib", "sklearn")
    figure = "view-figure2" if paper == "view" else "both2017-figure3"
    file_names = [f"{paper}.md", f"{paper}.json"]
    file_names += [figure + suffix for suffix in (".png", ".svg", ".pdf", ".csv")]
    check_run([text, images, graph], [OutputDirectory(output, file_names)])
    for category in categories or ():
        category_words(category)  # Raises for an unknown category.
    configs = _configure_sources(paper, images, graph)
    vectors = open_vectors(text)
    set_names = PUBLISHED[paper]["sets"] + (["men-pos"] if paper == "view" else [])
    benchmarks = {name: load_benchmark(name) for name in set_names}

    language = "en" if "en" in (detect_language(vectors) or "").split("+") else None
    context, sources = align_sources(FitContext(vectors, language, configs, (), seed, device))
    checks = [source.report.check for source in sources if source.report.check]
    usable = convert_sources(context, [source for source in sources if source.report.is_used])
    experiment = Experiment(context, usable, benchmarks)
    failures = [str(check) for check in checks if not check.passed]
    if not experiment.filter_sources("images"):
        raise FitError(
            f"No images passed the self-check ({'; '.join(failures)}). Use other images."
        )
    for failure in failures:
        warn(f"Left out {failure}.")

    with warnings.catch_warnings():
        # The tables show a dash for each split that has no pairs.
        warnings.filterwarnings("ignore", "No pair of")
        sections = [_tabulate_inputs(vectors, checks)]
        if paper == "view":
            sections += view.build_sections(experiment)
        else:
            sections += _build_both2017_sections(experiment, categories or DEFAULT_CATEGORIES)
    with write_directory(output, file_names) as directory:
        directory.mkdir()
        write_document(directory, paper, TITLES[paper], sections)
    return Path(output) / f"{paper}.md"


def _configure_sources(
    paper: str, images: Sources | None, graph: Sources | None
) -> list[SourceConfig]:
    sources = open_sources("images", "bundled" if images is None else images)
    if not sources:
        raise InputError(f"Both papers learn from images. Omit {format_option('images', 'none')}.")
    max_count = min(len(sources), len(view.IMAGE_ROLES)) if paper == "view" else None
    sources += open_sources("graph", paper != "view" if graph is None else graph)
    for unused in sources[max_count:] if max_count else ():
        warn(f"ViEW compares at most two sources of images, so {unused.name} is left out.")
    return [SourceConfig(source) for source in sources[:max_count]]


def _tabulate_inputs(text: VectorSource, checks: Sequence[Check]) -> Section:
    names = shorten_names([text.name, *(check.source for check in checks)], keep_paths=True)
    values: list[tuple[Value, ...]] = [(text.count, "", "", "the text")]
    values += [(check.words, check.score, check.control, check.verdict) for check in checks]
    columns = "vectors", "words", "held out", "shuffled", "verdict"
    rows: list[Row] = [
        dict(zip(columns, (name, *row), strict=True))
        for name, row in zip(names, values, strict=True)
    ]
    note = (
        "How many of the text's words each source reached, and the cosine of its vectors with "
        "their prediction from the text: on held-out words, and with the source shuffled."
    )
    return Section("inputs", "Inputs", note, rows)


def _build_both2017_sections(
    experiment: Experiment, categories: tuple[str, str]
) -> Iterator[Section]:
    space = both2017.build_shared_space(experiment)
    yield from both2017.tabulate_fusion(experiment, space)
    yield both2017.tabulate_rebuild_weights(experiment, space)
    grafts = both2017.fit_with_controls(experiment, experiment.sources, both2017.RECIPE_NAMES)
    yield from both2017.tabulate_transfer(experiment, grafts)
    yield both2017.tabulate_side_findings(experiment, space, grafts)
    yield from map_categories(experiment, space, categories)
    yield from both2017.tabulate_pairs(experiment, space, grafts)
