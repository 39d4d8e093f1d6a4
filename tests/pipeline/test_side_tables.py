"""Tables of categories, tags and numbers as `side`."""

import numpy as np
import polars as pl
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.sources.attributes import MAX_ENCODED_WIDTH, Attribute, encode_attributes

RANDOM = np.random.default_rng(0)
KEYS = [str(number) for number in range(1, 401)]
FEATURES = RANDOM.standard_normal((400, 12))
ITEMS = wg.Vectors(KEYS, FEATURES, "items")
TAG_NAMES = np.array(["rock", "hip hop", "jazz", "folk"])
TAGS = {
    key: TAG_NAMES[row[:4] > 0].tolist() for key, row in zip(KEYS[:200], FEATURES, strict=False)
}
TAGS = {key: tags for key, tags in TAGS.items() if tags}
PAIRS = [(key, tag) for key, tags in TAGS.items() for tag in tags]


def join_lines(header, rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in [*filter(None, [header]), *rows])


def join_tags(separator, template="{}"):
    return [(key, template.format(separator.join(tags))) for key, tags in TAGS.items()]


CLEAN = join_lines(("artist", "styles"), join_tags("|"))


@pytest.fixture
def fit_table(tmp_path):
    def fit_table(text, name="side.csv", vectors=ITEMS, **options):
        (tmp_path / name).write_text(text, "utf-8")
        return wg.fit(vectors, side=tmp_path / name, **options)

    return fit_table


def get_readings(graft):
    return graft.provenance["sources"][-1].get("columns")


def assert_same_output(graft, expected):
    np.testing.assert_allclose(graft.apply(ITEMS).matrix, expected.apply(ITEMS).matrix, atol=0.01)


def test_tags_improve_keys_that_have_none(fit_table):
    def compute_agreement(vectors):
        rows, is_positive = normalize_rows(vectors.matrix[200:]), FEATURES[200:, :4] > 0
        matches = (is_positive[:, None] == is_positive).sum(axis=2)
        pairs = np.triu_indices(200, 1)
        return np.corrcoef((rows @ rows.T)[pairs], matches[pairs])[0, 1]

    graft = fit_table(CLEAN)
    assert graft.taught == TAGS.keys()
    assert get_readings(graft) == {"styles": f'tags split at "|", 4 values for {len(TAGS)} keys'}
    assert compute_agreement(graft.apply(ITEMS)) > compute_agreement(ITEMS) + 0.05


LAYOUTS = {
    "no header": join_lines(None, join_tags("|")),
    "semicolons": join_lines(("id", "styles"), join_tags("; "), "\t"),
    "quoted commas": join_lines(("id", "styles"), join_tags(", ", '"{}"')),
    "python lists": join_lines(
        ("id", "styles"), [(key, f'"{tags}"') for key, tags in TAGS.items()]
    ),
    "capitals": CLEAN.replace("rock", "Rock", 9).replace("hip hop", "hip\u00a0 hop", 9),
    "blank cells": CLEAN + "398,\n399,NA\n",
    "one per row": join_lines(("artist", "tag"), PAIRS[::-1]),
    "one per row, no header": join_lines(None, PAIRS),
    "user and time": join_lines(
        ("userId", "artistId", "tag", "timestamp"),
        [(index % 7 + 1, key, tag, 10**9 + index**2) for index, (key, tag) in enumerate(PAIRS)],
    ),
    "tag ids": join_lines(
        ("artist", "tagID"), [(key, len(tag) * ord(tag[0])) for key, tag in PAIRS]
    ),
    "a column per tag": join_lines(
        ("artist", "tag1", "tag2", "tag3", "tag4"), [(key, *tags) for key, tags in TAGS.items()]
    ),
    "row numbers and titles": join_lines(
        ("", "title", "artist", "styles"),
        [
            (index, f'"Title {index}, no. {-index}"', *row)
            for index, row in enumerate(join_tags("|"))
        ],
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_clean_tables_result(fit_table, layout):
    assert_same_output(fit_table(LAYOUTS[layout], "other.csv"), fit_table(CLEAN))


@pytest.mark.parametrize("name", ["side.txt", "side"])
def test_extension_is_not_needed(fit_table, name):
    assert_same_output(fit_table(CLEAN.replace(",", "\t"), name), fit_table(CLEAN))


def test_parquet_lists_are_tags(fit_table, tmp_path):
    pl.DataFrame({"artist": list(TAGS), "styles": list(TAGS.values())}).write_parquet(
        tmp_path / "side.parquet"
    )
    assert_same_output(wg.fit(ITEMS, side=tmp_path / "side.parquet"), fit_table(CLEAN))


@pytest.mark.parametrize("columns", ["artist,styles", "side:3,1", "key=artist,tags=styles"])
def test_columns_select_the_key_and_attributes(fit_table, columns):
    rows = [(tags, int(key) % 3, key) for key, tags in join_tags("|")]
    text = join_lines(("styles", "category", "artist"), rows)
    assert_same_output(fit_table(text, "other.csv", columns=columns), fit_table(CLEAN))


def test_blank_cell_of_an_indicator_column_means_absent(fit_table):
    def format_table(present, absent):
        cells = np.where(FEATURES[:200, :4] > 0, present, absent)
        return join_lines(("id", *TAG_NAMES), np.c_[KEYS[:200], cells])

    assert_same_output(fit_table(format_table("x", "")), fit_table(format_table("1", "0")))


def test_counts_weigh_tags_as_repeated_rows_do(fit_table):
    counted = [(key, tag, index % 4) for index, (key, tag) in enumerate(PAIRS)]
    repeated = [(key, tag) for key, tag, count in counted for _ in range(count)]
    assert_same_output(
        fit_table(join_lines(("artist", "tag", "count"), counted)),
        fit_table(join_lines(("artist", "tag"), repeated)),
    )


@pytest.mark.parametrize("header", [("id", "price", "year"), ("id", "x1", "x2"), None])
def test_numbers_count_by_rank_and_may_be_blank(fit_table, header):
    def format_table(transform):
        cells = np.char.mod("%.6f", transform(FEATURES[:200, :2]))
        cells[3::5, 0] = cells[4::7, 1] = ""
        return join_lines(header, np.c_[KEYS[:200], cells])

    graft = fit_table(format_table(np.asarray))
    assert list(get_readings(graft).values()) == ["number, for 160 keys", "number, for 172 keys"]
    assert "19" not in graft.taught  # Both of its cells are blank.
    assert_same_output(fit_table(format_table(lambda x: np.exp(2 * x) * [1, 1000])), graft)


@pytest.mark.parametrize("name", ["side.csv", "side.parquet", "side.txt"])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_vector_files_stay_vectors(tmp_path, name, width):
    keys = [f"item{key}" for key in KEYS]
    items, side = wg.Vectors(keys, FEATURES), wg.Vectors(keys[:200], FEATURES[:200, :width])
    side.save(tmp_path / name)
    expected = wg.enrich(items, side=side).matrix
    np.testing.assert_allclose(wg.enrich(items, side=tmp_path / name).matrix, expected, atol=0.01)


def test_held_out_rows_do_not_affect_the_encoding(fit_table):
    changed = CLEAN + "".join(f"{key},rock|polka\n" for key in KEYS[300:])
    graft = fit_table(changed, hold_out=KEYS[300:])
    assert_same_output(graft, fit_table(CLEAN, hold_out=KEYS[300:]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (join_lines(("id", "title"), [(key, f"t{key}") for key in KEYS]), "no category, tag"),
        (CLEAN + ",rock\n", "has no key"),
        ("id,price\n" + "".join(f"{key},{key}.5\n" for key in KEYS) + "7,cheap\n", "no number"),
        ("id,tag,count\n1,a,2\n1,b,-3\n2,a,1\n2,b,5\n", "negative weight"),
        ("", "no rows"),
    ],
)
def test_invalid_table_is_refused(fit_table, text, message):
    with pytest.raises(wg.InputError, match=message):
        fit_table(text)


def test_output_never_replaces_the_table(tmp_path):
    (tmp_path / "side.csv").write_text(CLEAN)
    with pytest.raises(wg.OutputError):
        wg.enrich_file(ITEMS, tmp_path / "side.csv", side=tmp_path / "side.csv")


def test_many_tags_are_reduced_as_dense_pca_would():
    rows, tags = RANDOM.integers(300, size=3000), RANDOM.zipf(1.3, 3000) % 200
    cells = pl.DataFrame({"row": rows, "value": tags.astype(str), "weight": 1.0})
    attribute, key_mask = Attribute.from_text(cells, False, False), np.ones(300, bool)
    dense = attribute.encode(key_mask).toarray()
    expected = np.linalg.svd(dense - dense.mean(axis=0), compute_uv=False)[:MAX_ENCODED_WIDTH]
    actual = np.linalg.norm(encode_attributes([attribute], key_mask), axis=0)
    assert dense.shape[1] > 2 * MAX_ENCODED_WIDTH
    np.testing.assert_allclose(actual, expected, rtol=0.05)


def test_command_prints_how_each_column_was_read(tmp_path, run_cli):
    ITEMS.save(tmp_path / "items.bin")
    (tmp_path / "side.csv").write_text(LAYOUTS["user and time"])
    result = run_cli("enrich", "items.bin", "-o", "out.bin", "--side", "side.csv", cwd=tmp_path)
    assert "key = artistId; attributes = tag; unused: userId, timestamp" in result.stderr
    assert "tag: tags, 4 values" in result.stderr
    assert "Nearest neighbors changed" in result.stdout
    assert "WordNet" not in result.stdout + result.stderr
