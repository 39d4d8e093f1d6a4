"""Printing for the commands: results on stdout, everything else on stderr."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wordgraft._io.display import escape_control_characters, format_text_table
from wordgraft.errors import format_count, quote

if TYPE_CHECKING:
    from wordgraft.graft.data import Check
    from wordgraft.graft.graft import Graft


def print_note(message: str) -> None:
    """Print `message` on stderr."""
    print(escape_control_characters(message), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print aligned columns on stdout."""
    print(format_text_table(header, rows))


def print_fit(graft: "Graft") -> None:
    """Print a fit's language, its sources' self-checks and their license terms."""
    sources = graft.provenance["sources"]
    print_language(graft.provenance["language"])
    print_held_out(graft.provenance["held_out"])
    print_checks(graft)
    print_matches(graft.checks)
    print_corpus(graft.provenance.get("corpus"))
    print_user_terms(graft.provenance)
    for source in sources:
        print_held_out(source.get("held_out"), source["name"])
        if source.get("shuffled"):
            print(
                escape_control_characters(
                    f"This is a control: {source['name']} was shuffled after its check."
                )
            )
    print_tuning(graft.provenance.get("tuning"))
    print_neighbor_change(graft.provenance["neighbors_changed"])
    print_terms(sources)


def print_tuning(entry: Mapping[str, Any] | None) -> None:
    """Print a provenance entry for tuning, if there is one: each candidate, and the result."""
    if not entry:
        return
    labels = {"input": "the input", "centered": "centering alone"}
    task = escape_control_characters(entry["task"])
    sample = f", among a sample of {entry['sampled_keys']:,} keys" if entry["sampled_keys"] else ""
    print(f"Tuning on {format_count(entry['items'], 'item')} of {task}{sample}")
    rows = [
        (labels.get(name, f"strength {name}"), f"{score:.4f}", "chosen" * (name == entry["choice"]))
        for name, score in entry["scores"].items()
    ]
    print_table(("candidate", entry["measure"], ""), rows)
    if entry["scores"][entry["choice"]] < max(entry["scores"].values()):
        print("No candidate beat the input by a standard error.")
    held_out = entry["held_out"]
    items = f"On {format_count(held_out['items'], 'held-out item')}"
    if held_out["input"] is None or held_out["output"] is None:
        print(f"{items}, too few are covered for a score.")
        return
    line = f"{items}, {entry['measure']} is {held_out['input']:.4f} for the input"
    line += f" and {held_out['output']:.4f} for the output"
    if held_out["low"] is not None and held_out["low"] < held_out["high"]:
        line += f" (95% interval of the change: {held_out['low']:+.4f} to {held_out['high']:+.4f})"
    print(f"{line}.")


def print_neighbor_change(entry: Mapping[str, Any] | None) -> None:
    """Print the fraction of nearest neighbors that a fit changed, if it was measured."""
    if entry:
        print(
            f"Nearest neighbors changed: {entry['fraction']:.0%} (the top {entry['neighbors']} of "
            f"{entry['queries']:,} keys, in a sample of {entry['keys']:,})."
        )


def print_language(code: str | None) -> None:
    """Print the language, if there is one."""
    from wordgraft.lexicon.languages import get_language_name

    if code is not None:
        print(f"Language: {get_language_name(code)} ({code})")


def print_held_out(entry: Mapping[str, Any] | None, source: str = "the fit") -> None:
    """Print a provenance entry for held-out words, if there is one."""
    if entry:
        matches = (
            f"{format_count(entry['keys'], 'key')}, for {format_count(entry['words'], 'word')}"
        )
        print(escape_control_characters(f"Held out of {source}: {matches} and any inflections."))


def print_matches(checks: Iterable["Check"]) -> None:
    """Print how many of each source's keys reached a word."""
    for check in checks:
        line = f"Keys matched in {check.source}: {check.matched:,} of {check.keys:,}"
        if check.unmatched:
            line += f", but not {', '.join(map(quote, check.unmatched))}"
        print(escape_control_characters(line))


def print_corpus(entry: Mapping[str, Any] | None) -> None:
    """Print a provenance entry for a corpus, if there is one: its size and the held-out scores."""
    if not entry:
        return
    documents = format_count(entry["documents"], "distinct document")
    print(f"Corpus: {documents}, {format_count(entry['steps'], 'training step')}.")
    for score in entry["scores"]:
        print(
            f"On {entry['held_out_documents']:,} held-out documents, the {score['metric']} was "
            f"{score['before']:.3f} before training and {score['after']:.3f} after."
        )
    if entry["added_words"]:
        print(f"Added {format_count(entry['added_words'], 'word')} of the corpus.")


def print_user_terms(provenance: Mapping[str, Any]) -> None:
    """Print how many of the user's terms were kept, added and missed."""
    if kept := provenance.get("kept"):
        print(
            f"Kept: {format_count(kept['keys'], 'key')}, for {format_count(kept['words'], 'word')}."
        )
    entry = provenance.get("own_terms", {})
    if entry.get("added"):
        print(f"Added {format_count(entry['added'], 'term')} that the input lacked.")
    if entry.get("missed"):
        hint = "--add-words appends them."
        if provenance["settings"]["add_words"]:
            hint = "They could not be added: give them a definition, or a synonym that it has."
        print(f"Missed {format_count(entry['missed'], 'term')} that the input lacks. {hint}")


def print_terms(sources: Sequence[Mapping[str, Any]]) -> None:
    """Print the license terms of `sources`."""
    if sources:
        print("Terms that follow the output, besides the input's own:")
    for source in sources:
        print(escape_control_characters(f"  {source['name']}: {source['terms']}"))


def print_checks(graft: "Graft") -> None:
    """Print each source's word count and self-check result."""
    if not graft.checks:
        return

    def format_score(score: float | None) -> str:
        return "-" if score is None else f"{score:.3f}"

    print("Self-check: can the input predict each source? The mean cosine, on held-out keys:")
    rows = [
        (
            check.source,
            f"{check.words:,}",
            format_score(check.score),
            format_score(check.control),
            check.verdict,
        )
        for check in graft.checks
    ]
    noun = "words" if graft.provenance["language"] else "keys"
    print_table(("source", f"{noun} reached", "held out", "shuffled", ""), rows)
    print(f"{len(graft.taught):,} {noun} were taught.")
