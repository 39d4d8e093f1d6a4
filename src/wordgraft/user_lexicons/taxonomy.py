"""Read a taxonomy: A > B > C paths, a table of levels or of parents, SKOS or OWL."""

import re

import polars as pl

from wordgraft._io.inputs import AnyPath, split_suffixes
from wordgraft._runtime.progress import notify
from wordgraft._tables.cells import MISSING
from wordgraft._tables.reader import read_table
from wordgraft._tables.specs import ColumnIndices, Columns, ColumnSpec
from wordgraft._tables.table import Table
from wordgraft.errors import InputError, format_option
from wordgraft.lexicon import Lexicon
from wordgraft.user_lexicons import parsing

MAX_DEPTH = 100

_CATEGORY_NAMES = "category", "categories", "genre", "genres", "tags", "group", "class", "type"
_ITEM_NAMES = "name", "term", "label", "word", "member", "item", "product"
_ID = ColumnSpec("id", ("category id", "code"), required=False)
_CHILD = ColumnSpec("child", ("narrower", "hyponym", "subcategory", *_ITEM_NAMES))
# In order of precedence.
_PARENTS = [
    ColumnSpec("parent", names, nullable=True)
    for names in (["parent id"], ["parent name", "broader", "hypernym"], _CATEGORY_NAMES)
]
_LEVELS = [
    ColumnSpec("level", ("l", "tier", "department", "category", "section", "aisle"), repeated=True),
    ColumnSpec("subcategory", ("sub subcategory",), required=False, repeated=True),
    ColumnSpec("item", _ITEM_NAMES, required=False),
]
_PATH = ColumnSpec("path", ("category path", "breadcrumb", "taxonomy"), nullable=True)

_SEPARATOR = r"\s*(?:->|>+|›|»|&gt;)\s*"
# Google's files start each line with "123 - ", and Shopify's with "gid://... : ".
_ID_PREFIX = r"^(?:\d+|\w+://\S+) +[-:] +"
# "Coats & Jackets" names two categories. "Black & Decker" and "Bird Cages & Stands" do not.
_PLURAL_LIST = r"^(?:\w+s, )*\w+s,? (?:&|and) \w+s$"
_RDF_SUFFIXES = {".ttl", ".nt", ".nq", ".n3", ".trig", ".rdf", ".owl", ".xml", ".skos", ".jsonld"}
_RDF_IRI = rb"www\.w3\.org/(?:2004/02/skos|2000/01/rdf-schema)"
_OBO_SYNONYM = "http://www.geneontology.org/formats/oboInOwl#hasExactSynonym"
_OBO_DEFINITION = "http://purl.obolibrary.org/obo/IAO_0000115"


def read_taxonomy(path: AnyPath, language: str | None, columns: Columns = None) -> Lexicon:
    """Read a taxonomy in any supported layout. `language` selects the labels of an RDF file."""
    # RDF is detected without the graph extra, which the other layouts do not need.
    if split_suffixes(path)[0] in _RDF_SUFFIXES or re.search(_RDF_IRI, parsing.read_head(path)):
        return _read_rdf(path, language)
    lines = parsing.read_content_lines(path, columns, "taxonomy")
    has_paths = lines is None or lines["text"].str.contains(_SEPARATOR).any()
    if lines is not None and has_paths and not parsing.has_table_suffix(path):
        has_commas = lines["text"].str.contains("[,;]") & ~lines["text"].str.contains(_SEPARATOR)
        if (has_commas | lines["text"].str.contains(r'\t|^"|^\d+[,;]')).sum() <= len(lines) / 2:
            return _build_tree(path, _expand_paths(path, _split_paths(path, lines)))
    specs = [_ID, _CHILD, *_PARENTS, *_LEVELS, _PATH]
    table = read_table(path, specs, columns, option="taxonomy", min_width=1 if has_paths else 2)
    return _build_tree(path, _read_nodes(table.promote_header("parent", *_CATEGORY_NAMES[:5])))


def _read_nodes(table: Table) -> pl.DataFrame:
    """Choose the layout from the selected columns, or else from the header and the cells."""
    parent = next(filter(table.find_columns, _PARENTS), _PARENTS[0])
    is_category = parent is _PARENTS[-1]
    counts = [len(table.find_columns(spec)) for spec in _LEVELS]
    has_levels = counts[0] > 1 or (sum(counts) > 2 and is_category)
    named = table.find_columns(_CHILD) + ([] if is_category else table.find_columns(parent))
    paths = [i for i in range(table.width) if i not in named and _has_paths(table.get_column(i))]
    has_paths = bool(paths or table.width == 1 or table.find_columns(_PATH))
    if table.selection:
        roles = {item.split("=")[0] for item in table.selection if "=" in item}
        has_paths = "path" in roles or (not roles and len(table.selection) == 1)
        has_levels = "level" in roles or (not roles and len(table.selection) > 2)
    if has_paths:
        indices = table.resolve([_PATH], {"path": paths[0]} if len(paths) == 1 else None)
        rows = _split_categories(table, table.parse([_PATH], indices), indices, "path")
        return _expand_paths(table.name, _split_paths(table.name, rows.rename({"path": "text"})))
    if not has_levels:
        return _read_parents(table, [_CHILD, parent, _ID])
    specs = _LEVELS[:1] if table.selection else _LEVELS
    indices = table.resolve(specs)
    if table.selection and set(indices["level"]) & set(table.find_numeric_columns()):
        hint = format_option("columns", "taxonomy:id=1,child=2,parent=3")
        raise InputError(f"{table.name}: a level holds numbers. For ids, use roles as in {hint}.")
    if not table.selection:
        numbers = [int("0" + re.sub(r"\D", "", name)) for name in table.header or ()]
        indices["level"].sort(key=numbers.__getitem__)
    labels = pl.concat_list(pl.exclude("line")).list.drop_nulls()
    return _expand_paths(table.name, table.parse(specs, indices).select("line", labels=labels))


def _has_paths(cells: pl.Series) -> bool:
    return 2 * cells.str.contains(_SEPARATOR).sum() >= (cells != "").sum() > 0


def _split_categories(
    table: Table, rows: pl.DataFrame, indices: ColumnIndices, role: str
) -> pl.DataFrame:
    """Split cells into categories: at commas too, if the column has a plural name."""
    is_plural = re.search("(?i)[^s]s$", table.get_column_name(*indices[role]))
    return parsing.split_cells(rows, role, at_commas=bool(is_plural))


def _split_paths(path: AnyPath, lines: pl.DataFrame) -> pl.DataFrame:
    text = pl.col("text")
    if lines["text"].str.contains(_ID_PREFIX).all():
        text = text.str.replace(_ID_PREFIX, "")
    lines = lines.with_columns(labels=text.str.replace_all(_SEPARATOR, ">").str.split(">"))
    empty = lines.filter(pl.col("labels").list.contains(""))
    parsing.reject_lines(path, empty, "has an empty level. Fill it in.")
    return lines


def _expand_paths(path: AnyPath, paths: pl.DataFrame) -> pl.DataFrame:
    """Return a node per prefix of `labels`. Its id is the prefix, so branches can share a label."""
    labels = pl.col("labels").list
    too_deep = paths.filter(labels.len() > MAX_DEPTH).with_columns(text=labels.join(" > "))
    parsing.reject_lines(path, too_deep, f"is over the limit of {MAX_DEPTH} levels.")
    levels = []
    for depth in range(paths.select(labels.len().max()).item() or 1):
        paths = paths.filter(labels.len() > depth)
        concept, parent = labels.head(depth + 1).list.join(">"), labels.head(depth).list.join(">")
        level = paths.select("line", concept=concept, parent=parent, spelling=labels.get(depth))
        levels.append(level.unique("concept", keep="first", maintain_order=True))
    return pl.concat(levels).sort("line", maintain_order=True)


def _read_parents(table: Table, specs: list[ColumnSpec]) -> pl.DataFrame:
    """Return the nodes of a table that gives each child's parents by id or by name."""
    parsing.reject_unnamed_numbers(table, specs)
    indices = table.resolve(specs)
    rows = table.parse(specs, indices).rename({"child": "spelling"})
    rows = rows.with_columns(pl.col("parent").str.replace(MISSING, "").fill_null(""))
    # pandas writes the id 7 as 7.0 in a column that has empty cells.
    ids, parent_ids = (rows[name].str.replace(r"\.0$", "") for name in ("id", "parent"))
    if (is_known := parent_ids.is_in(ids.implode())).any():
        table.reject_rows(ids.is_null(), "has no id. Give it one.")
        is_root = parent_ids.is_in(["", "0", "-1"])
        table.reject_rows(~is_known & ~is_root, "has a parent that is no row's id. Add that row.")
        return rows.with_columns(concept=ids, parent=parent_ids.set(~is_known, ""))
    # A parent that is no child may be a path, or an id from a column that was not recognized.
    is_child = rows["parent"].is_in(rows["spelling"].implode())
    has_paths = (rows["parent"].str.contains(_SEPARATOR) & ~is_child).any()
    has_ids = table.get_column_name(*indices["parent"]).lower().endswith("id") and table.width > 2
    if not table.selection and (has_paths or (has_ids and not is_child.any())):
        raise table.make_ambiguity_error(specs)
    rows = rows.select("parent", "spelling", concept="spelling")
    links = _split_categories(table, rows, indices, "parent")
    parents = links.with_columns(concept="parent", spelling="parent", parent=pl.lit(""))
    return pl.concat([rows.with_columns(parent=pl.lit("")), links, parents])


def _build_tree(path: AnyPath, nodes: pl.DataFrame) -> Lexicon:
    """Build a lexicon from concept, spelling and parent, which is "" for a root."""
    nodes = nodes.with_columns(pl.col("concept", "parent").str.normalize("NFC"))
    spelling = pl.col("spelling")
    parts = nodes.filter(spelling.str.contains(_PLURAL_LIST))
    parts = parts.with_columns(spelling.str.extract_all(r"\w+s\b"), parent="concept")
    parts = parts.explode("spelling", empty_as_null=False)
    nodes = pl.concat([nodes, parts.with_columns(concept=pl.col("concept") + ">" + spelling)])
    links = nodes.filter(pl.col("parent") != "").select(source="concept", target="parent")
    if links.is_empty():
        raise InputError(f"{path} gives no category a parent. Is it the right file?")
    return parsing.build_lexicon(path, nodes, links=links)


def _read_rdf(path: AnyPath, language: str | None) -> Lexicon:
    """Read the concepts or classes that are not deprecated. The labels of each are synonyms."""
    from wordgraft.graph import read_rdf
    from wordgraft.graph.statements import BUILT_IN, OWL, RDF, RDFS, SKOS, SUBCLASS, rank_languages

    triples = read_rdf(path).rename({"head": "concept", "tail": "text"})
    concept = pl.col("concept")

    def select_triples(*relations: str) -> pl.DataFrame:
        return triples.filter(pl.col("relation").is_in(relations))

    def has_value(pattern: str, *relations: str) -> pl.Expr:
        matches = select_triples(*relations).filter(pl.col("text").str.contains(pattern))
        return concept.is_in(matches["concept"].implode())

    broader = select_triples(f"{SKOS}broader", f"{SKOS}broaderTransitive", *SUBCLASS)
    narrower = select_triples(f"{SKOS}narrower", f"{SKOS}narrowerTransitive")
    links = pl.concat([broader["concept", "text"], narrower.select(concept="text", text="concept")])
    is_concept = has_value(f"^(?:{SKOS}Concept|{OWL}Class|{RDFS}Class)$", f"{RDF}type")
    is_concept |= concept.is_in(pl.concat(links.get_columns()).implode())
    is_concept |= has_value("", f"{SKOS}prefLabel") & ~has_value("", f"{RDF}type")
    is_concept &= ~has_value(rf"^{SKOS}(?:ConceptScheme|\w*Collection)$", f"{RDF}type")
    # Neither owl:Thing nor a subclass of skos:Concept is a category.
    is_concept &= ~concept.str.contains(BUILT_IN) & ~has_value(f"^{SKOS}", *SUBCLASS)
    is_deprecated = has_value("(?i)^(?:true|1)$", f"{OWL}deprecated")
    is_deprecated |= has_value("#(?:Deprecated|Obsolete)Class$", f"{RDF}type", *SUBCLASS)
    is_used = is_concept & ~is_deprecated
    links = links.filter(is_used).select(source="concept", concept="text")
    links = links.filter(is_used, ~concept.str.starts_with("_:"))  # A restriction is a blank node.

    tags = triples["language"].str.extract(r"^(\w+)").drop_nulls().unique().sort()
    language = language or (tags[0] if len(tags) == 1 else "en")
    ranks = (rank_languages(pl.col("language"), code) for code in language.split("+"))
    is_in_language = pl.coalesce(ranks).is_not_null()
    names = (f"{SKOS}{kind}Label" for kind in ("pref", "alt", "hidden"))
    labels = select_triples(*names, f"{RDFS}label", _OBO_SYNONYM).filter(is_in_language)
    counts = labels.select(all=(~is_used).sum(), deprecated=is_deprecated.sum()).row(0)
    notify("{}: labels skipped: {:,} (deprecated: {:,}; others: no concept)".format(path, *counts))
    terms = labels.filter(is_used).sort("concept", "text").rename({"text": "spelling"})
    if terms.is_empty():
        hint = f"Set {format_option('language')} to one of its tags: {tags.head(10).to_list()}."
        raise InputError(f"{path} has no concept with a label in the language {language}. {hint}")
    # A definition is a literal, or a resource whose rdf:value is one.
    direct = select_triples(f"{SKOS}definition", _OBO_DEFINITION)
    values = select_triples(f"{RDF}value").rename({"concept": "node"})
    indirect = direct.select("concept", node="text").join(values, "node").drop("node")
    texts = pl.concat([direct, indirect]).filter(is_in_language, is_used).sort("concept", "text")
    links = links.rename({"concept": "target"})
    return parsing.build_lexicon(path, terms, links=links, definitions=texts)
