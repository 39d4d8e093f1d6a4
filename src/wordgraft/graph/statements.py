"""The frame of statements that every reader yields, and what RDF's standard terms mean in it."""

from dataclasses import dataclass

import polars as pl

from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_count, format_option, quote, warn

TRIPLE_COLUMNS = ("head", "relation", "tail")
STATEMENTS = pl.Schema(dict.fromkeys((*TRIPLE_COLUMNS, "language"), pl.String))
"""`language` is null unless the tail is a literal, and then its tag or the empty string."""
HEAD, RELATION, TAIL, LANGUAGE = map(pl.col, STATEMENTS)

RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
RDFS = "http://www.w3.org/2000/01/rdf-schema#"
OWL = "http://www.w3.org/2002/07/owl#"
SKOS = "http://www.w3.org/2004/02/skos/core#"
SKOS_XL = "http://www.w3.org/2008/05/skos-xl#"
XSD = "http://www.w3.org/2001/XMLSchema#"
WIKIDATA = "http://www.wikidata.org/prop/direct/"

# Tables often abbreviate the namespace.
TYPE = [f"{RDF}type", "rdf:type", f"{WIKIDATA}P31"]
SUBCLASS = [f"{RDFS}subClassOf", "rdfs:subClassOf", f"{WIKIDATA}P279"]
DOMAIN = [f"{RDFS}domain", "rdfs:domain"]
RANGE = [f"{RDFS}range", "rdfs:range"]
USE_COUNT = "http://dbpedia.org/property/refCount"
# ConceptNet's links to web pages, whose URLs would otherwise become words.
EXTERNAL_URL = "/r/ExternalURL"
# Terms of the modeling languages, such as owl:Thing, are not entities.
BUILT_IN = rf"^(?:{RDF}|{RDFS}|{OWL}|{SKOS}|{SKOS_XL}|{XSD}|owl:|rdfs?:|skos(?:xl)?:|xsd:)"
# Instances of these types are parts of a schema, not entities.
SCHEMA_TYPE = rf"{BUILT_IN}\w*(?:Property|Datatype|Ontology|Restriction)$"

# The name with the lowest rank is used. `rank_languages` adds 0 or 1, so labels are 2 apart.
SURFACE_FORM_RANK = 0
LABEL_RANK = 1
ID_RANK = 9
LABEL_RANKS = {
    f"{SKOS}prefLabel": LABEL_RANK,
    f"{RDFS}label": LABEL_RANK,
    "skos:prefLabel": LABEL_RANK,
    "rdfs:label": LABEL_RANK,
    "http://schema.org/name": 3,
    "https://schema.org/name": 3,
    "http://xmlns.com/foaf/0.1/name": 3,
    f"{SKOS}altLabel": 5,
    "skos:altLabel": 5,
    "http://lexvo.org/ontology#label": 5,
}
# No tag, and BCP 47's "multiple", "undetermined" and "not linguistic". Wikidata tags a name that
# many languages share as mul.
NEUTRAL_LANGUAGES = ["", "mul", "und", "zxx"]

_LITERAL = r'(?s)^"(.*)"(?:@([A-Za-z0-9-]+)|\^\^\S+)$'
_XL_LITERAL_FORM = [f"{SKOS_XL}literalForm", "skosxl:literalForm"]
_XL_TO_SKOS = {
    f"{prefix}{name}": f"{SKOS}{name}"
    for prefix in (SKOS_XL, "skosxl:")
    for name in ("prefLabel", "altLabel", "hiddenLabel")
}


def rank_languages(tags: pl.Expr, language: str) -> pl.Expr:
    """Map `tags` to 0 for `language` or a variety of it, 1 for a neutral tag, and else null."""
    tags = tags.str.to_lowercase().str.replace_all("_", "-")
    target = language.lower().replace("_", "-")
    matches = (tags == target) | tags.str.starts_with(f"{target}-")
    return pl.when(matches).then(0).when(tags.is_in(NEUTRAL_LANGUAGES)).then(1)


def warn_missing_language(name: str, language: str) -> None:
    """Warn that the file `name` has labels only in other languages."""
    warn(
        f'{name} has labels, but none in "{language}". Choose another {format_option("language")}.'
    )


def select_links(statements: pl.DataFrame) -> pl.DataFrame:
    """Return the triples between two entities, without literals and schema statements."""
    is_excluded = RELATION.is_in([*DOMAIN, *RANGE, EXTERNAL_URL]) | TAIL.str.contains(BUILT_IN)
    return statements.filter(LANGUAGE.is_null() & ~is_excluded).select(TRIPLE_COLUMNS)


def strip_brackets(ids: pl.Series) -> pl.Series:
    """Remove the brackets of <iri>, which RDF stores write in tables."""
    return ids.str.replace(r"^<(\S+)>$", "$1") if ids.str.starts_with("<").any() else ids


def split_literals(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Split cells such as "text"@en into texts and languages. Other cells get a null language."""
    if not cells.str.starts_with('"').any():
        return cells, pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    text, tag = cells.str.extract_groups(_LITERAL).struct.unnest()
    language = pl.select(pl.when(text.is_not_null()).then(tag.fill_null(""))).to_series()
    return text.fill_null(cells), language


class LabelResources:
    """Joins SKOS-XL concepts to the texts of their label resources, across blocks and files."""

    def __init__(self) -> None:
        self._references = [STATEMENTS.to_frame()]
        self._texts = [STATEMENTS.to_frame()]

    def extract_from(self, statements: pl.DataFrame) -> pl.DataFrame:
        """Store the SKOS-XL statements, and return the others."""
        is_xl = statements["relation"].is_in([*_XL_TO_SKOS, *_XL_LITERAL_FORM])
        if not is_xl.any():
            return statements
        self._texts.append(statements.filter(RELATION.is_in(_XL_LITERAL_FORM)))
        self._references.append(statements.filter(RELATION.is_in(list(_XL_TO_SKOS))))
        return statements.filter(~is_xl)

    def resolve_labels(self) -> pl.DataFrame:
        """Return the labels as skos:prefLabel, skos:altLabel and skos:hiddenLabel statements."""
        references = pl.concat(self._references)
        references = references.select(HEAD, RELATION.replace(_XL_TO_SKOS), resource=TAIL)
        texts = pl.concat(self._texts).rename({"head": "resource"}).drop("relation")
        return references.join(texts, "resource", maintain_order="left").select(STATEMENTS.names())

    def list_ids(self) -> pl.Series:
        """Return the ids of the label resources, which are not entities."""
        referenced = pl.concat(self._references)["tail"].alias("head")
        return pl.concat([referenced, pl.concat(self._texts)["head"]]).unique()


@dataclass
class MalformedLines:
    """The malformed lines of the file `name`: an error, or with `skip` one counted warning."""

    name: str
    skip: bool
    count: int = 0
    first_error: str = ""

    def add_lines(self, line: int, cause: str, count: int = 1) -> None:
        """Record `count` malformed lines, of which the first is `line`."""
        if not self.skip:
            raise InputError(
                f"{self.name}, line {line:,}: {cause}. "
                f"Fix it, or skip such lines with {format_option('skip_malformed', True)}."
            )
        self.count += count
        self.first_error = self.first_error or f"line {line:,}: {cause}"

    def add_rows(self, table: Table, mask: pl.Series, problem: str) -> None:
        """Record the rows of `table` in `mask`."""
        if mask.any():
            line, cells = table.rows.filter(mask).select("line", "cells").row(0)
            self.add_lines(line, f"{quote(' | '.join(cells))} {problem}", int(mask.sum()))

    def warn_skipped(self) -> None:
        """Warn of the skipped lines, if there are any."""
        if self.count:
            skipped = format_count(self.count, "malformed line")
            warn(f"{self.name}: skipped {skipped}. The first is {self.first_error}.")
