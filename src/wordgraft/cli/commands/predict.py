"""The `predict` command."""

from pathlib import Path
from typing import Annotated

import typer

from wordgraft.cli import options
from wordgraft.cli.output import (
    print_held_out,
    print_language,
    print_matches,
    print_note,
    print_table,
    print_terms,
)
from wordgraft.errors import InputError, format_count


def command(
    source: options.Input,
    words: Annotated[
        str,
        typer.Option(
            metavar="FILE", help="A word list, a table with the column word, or a rating set."
        ),
    ],
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="OUT", help="A .csv, .tsv or .parquet file.")
    ],
    norms: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Predict these ratings instead: a table of words with columns of numbers, "
            "in which cells may be NA.",
        ),
    ] = None,
    images: Annotated[
        str, typer.Option(metavar="SOURCE", help="Visual vectors: a file, or bundled.")
    ] = "bundled",
    hold_out: options.HoldOut = None,
    columns: options.TableColumns = None,
    language: options.Language = None,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the norms' folds.")] = 0,
) -> None:
    """Export predicted visual vectors, or predicted ratings, for a list of words.

    For visual vectors, the column "taught" says whether the images knew the word. With --norms,
    a rated word is predicted without its own rating.

    Example: wordgraft predict vectors.bin --norms ratings.csv --words stimuli.txt -o out.csv
    """
    from wordgraft._io.outputs import check_run
    from wordgraft._tables import get_selection, parse_columns
    from wordgraft._tables.output import check_table_name, write_table
    from wordgraft.evaluation import read_ordered_words
    from wordgraft.evaluation.scores import format_score
    from wordgraft.prediction.norms import FOLD_COUNT, predict_norms
    from wordgraft.prediction.visual import run_visual_prediction

    if norms is not None and (hold_out or images != "bundled"):
        raise InputError(
            "--norms learns from the ratings alone. Leave out --images and --hold-out."
        )
    check_table_name(output)
    check_run([source, words, norms, images, hold_out], [output])
    selections = parse_columns(columns, {"norms": norms, "words": words}, "norms")
    stimuli = read_ordered_words(words, selections)
    if norms is None:
        hold_out_paths = list(map(Path, hold_out or ()))
        visual = run_visual_prediction(source, stimuli, images, hold_out_paths, language)
        print_language(visual.language)
        print_held_out(visual.held_out)
        print_matches(filter(None, [visual.report.check]))
        print_terms(visual.report.credits)
        write_table(visual.table, output)
        count = format_count(len(visual.table), "word")
        print_note(f"Wrote {count}, {visual.table['taught'].sum():,} taught, to {output}")
        return
    selection = get_selection(selections, "norms", norms)
    result = predict_norms(source, norms, stimuli, language=language, seed=seed, columns=selection)
    write_table(result.table, output)
    rows = [
        (column, f"{count:,}", format_score(r), format_score(r2))
        for column, count, r, r2 in result.accuracy.iter_rows()
    ]
    print(f"Agreement with held-out ratings, over {FOLD_COUNT} folds")
    print_table(("column", "rated words", "r", "R²"), rows)
    print_note(f"Wrote {format_count(len(result.table), 'word')} to {output}")
