"""The record of how a graft was made, and what an input's own record says about a second fit."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NotRequired, TypedDict

from wordgraft.pipeline.config import FitConfig
from wordgraft.sources.context import FitContext
from wordgraft.sources.lexicon import AlignedLexicon
from wordgraft.sources.source import AlignedSource, SourceReport, describe_hold_out
from wordgraft.vectors.provenance import create_record


class FitProvenance(TypedDict):
    """The stored record of a fit. These names are a file format."""

    recipe: str
    settings: dict[str, Any]
    seed: int
    language: str | None
    input: Mapping[str, Any]
    sources: list[dict[str, Any]]
    held_out: dict[str, Any] | None
    kept: NotRequired[dict[str, Any]]
    own_terms: NotRequired[dict[str, int]]
    tuning: NotRequired[dict[str, Any]]
    neighbors_changed: NotRequired[dict[str, float] | None]


def build_provenance(
    config: FitConfig,
    context: FitContext,
    input_description: Mapping[str, Any],
    sources: Sequence[AlignedSource],
    reports: Sequence[SourceReport],
    stage_entries: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the record, as JSON values, of a fit on `sources` with all stages' `stage_entries`."""
    credits = collect_credits(reports)
    # A teacher model chooses its own device.
    devices = [entry["device"] for entry in credits if "device" in entry]
    settings = {
        "wordnet": any(source.kind == "wordnet" for source in sources),
        "dim": None,
        "device": devices[0] if devices else context.device,
    }
    for processor in config.post_processors:
        settings.update(processor.settings)
    # The input's own record carries its sources' terms along, and shows what it has learned.
    earlier = {"made": dict(made)} if (made := context.vectors.provenance) else {}
    provenance = FitProvenance(
        recipe=config.recipe.name,
        settings=settings,
        seed=config.seed,
        language=context.language,
        input={**input_description, **earlier},
        sources=credits,
        held_out=describe_hold_out(config.hold_out, int(context.hold_out_mask.sum())),
    )
    return create_record(**provenance, **stage_entries)


def collect_credits(reports: Sequence[SourceReport]) -> list[dict[str, Any]]:
    """Return the used sources' entries. The lexicon has no kind, and is first."""
    entries = [entry for report in reports if report.is_used for entry in report.credits]
    lexicon_entries = [entry for entry in entries if "kind" not in entry]
    return lexicon_entries[:1] + [entry for entry in entries if "kind" in entry]


def is_already_enriched(context: FitContext, sources: Sequence[AlignedSource]) -> bool:
    """Return whether learning from `sources` would repeat or erase what the input has learned."""
    bundled = [source for source in sources if source.config.source.is_bundled]
    records = list(list_records(context.vectors.provenance))
    # An encoder's weights and a user's terms would not survive the bundled sources.
    if bundled and any(
        _is_encoder(made) or made.keys() & {"own_terms", "kept"} for made in records
    ):
        return True
    if any(isinstance(source, AlignedLexicon) for source in bundled) and any(
        map(_has_used_lexicon, records)
    ):
        return True
    # The rows are the only evidence in formats without a record, such as word2vec's. A subword
    # model is always written with its record, and its training can imitate either sign.
    return not context.vectors.tokenizer and any(source.is_in_input(context) for source in bundled)


def list_records(provenance: object) -> Iterator[Mapping[str, Any]]:
    """Yield a record and those of its earlier inputs. They come from files, so may be malformed."""
    while isinstance(provenance, Mapping) and provenance:
        yield provenance
        earlier_input = provenance.get("input")
        provenance = earlier_input.get("made") if isinstance(earlier_input, Mapping) else None


def _is_encoder(provenance: Mapping[str, Any]) -> bool:
    """With no source, as when tuning keeps the input, the sentence recipe has learned nothing."""
    return provenance.get("recipe") == "sentences" and provenance.get("sources") != []


def _has_used_lexicon(provenance: Mapping[str, Any]) -> bool:
    settings = provenance.get("settings")
    is_enabled = isinstance(settings, Mapping) and settings.get("wordnet")
    return bool(is_enabled and provenance.get("language"))
