"""`tune_on` chooses a strength on part of a task, and reports the rest."""

import json

import numpy as np
import pytest

import wordgraft as wg
from wordgraft._math.linalg import normalize_rows
from wordgraft.evaluation.tasks import open_task, score_task, split_task

RANDOM = np.random.default_rng(0)
KEYS = [f"item{number}" for number in range(600)]
GROUPS = np.arange(600) % 20
CENTERS = RANDOM.standard_normal((20, 16))
ITEMS = wg.Vectors(KEYS, CENTERS[GROUPS] + 1.5 * RANDOM.standard_normal((600, 16)), "items")
SIDE = wg.Vectors(KEYS[:500], np.eye(20)[GROUPS[:500]], "groups")


def write_pairs(path, pairs):
    path.write_text("query,target\n" + "".join(f"{query},{target}\n" for query, target in pairs))
    return path


def write_neighbors(path, vectors):
    neighbors = zip(KEYS, vectors.neighbours(KEYS, 20), strict=True)
    return write_pairs(path, [(key, other) for key, near in neighbors for other, _ in near[-4:]])


@pytest.fixture
def group_pairs(tmp_path):
    return write_pairs(tmp_path / "pairs.csv", zip(KEYS, np.roll(KEYS, 20), strict=True))


def assert_scores_describe_output(graft, vectors, task):
    """Both recorded scores are those that `score_task` gives the real output."""
    entry, output = graft.provenance["tuning"], graft.apply(vectors)
    tuning, held_out = split_task(open_task(task), 0)
    expected = [
        score_task(tuning, output),
        score_task(held_out, vectors),
        score_task(held_out, output),
    ]
    actual = [
        entry["scores"][entry["choice"]],
        entry["held_out"]["input"],
        entry["held_out"]["output"],
    ]
    assert actual == pytest.approx([row.score for row in expected], abs=0.005)


def test_helpful_source_gets_a_high_strength(group_pairs, tmp_path):
    ITEMS.save(tmp_path / "items.txt")
    wg.fit(tmp_path / "items.txt", side=SIDE, tune_on=group_pairs).save(tmp_path / "graft")
    graft = wg.Graft.load(tmp_path / "graft")
    entry = graft.provenance["tuning"]
    assert (entry["task"], entry["measure"]) == ("pairs.csv", "recall@20")
    assert float(entry["choice"]) > 1
    assert entry["held_out"]["low"] > 0.1
    assert_scores_describe_output(graft, ITEMS, group_pairs)


def test_input_is_kept_if_nothing_helps(tmp_path):
    graft = wg.fit(ITEMS, side=SIDE, tune_on=write_neighbors(tmp_path / "pairs.csv", ITEMS))
    np.testing.assert_array_equal(graft.apply(ITEMS).matrix, ITEMS.matrix)
    assert graft.provenance["tuning"]["choice"] == "input"
    assert not (graft.taught or graft.provenance["sources"] or graft.checks[0].passed)


@pytest.mark.parametrize("side", [SIDE, None])
def test_centering_alone_is_a_candidate(tmp_path, side):
    unit_rows = normalize_rows(ITEMS.matrix + 2)
    centered = wg.Vectors(KEYS, normalize_rows(unit_rows - unit_rows.mean(axis=0)))
    pairs = write_neighbors(tmp_path / "pairs.csv", centered)
    result = wg.enrich(wg.Vectors(KEYS, unit_rows), side=side, tune_on=pairs)
    np.testing.assert_allclose(result.matrix, centered.matrix, atol=1e-5)


def test_held_out_pairs_do_not_affect_the_choice(tmp_path):
    ratings = np.float64(GROUPS[:300] == GROUPS[300:][::-1]) + RANDOM.random(300)
    pairs = list(zip(KEYS[:300], KEYS[300:][::-1], strict=True))
    _, held_out = split_task(wg.Benchmark("ratings", pairs, ratings), 0)
    flipped = [-r if pair in held_out.pairs else r for pair, r in zip(pairs, ratings, strict=True)]
    first, second = (
        wg.fit(
            ITEMS, side=SIDE, tune_on=wg.Benchmark("ratings", pairs, np.array(values))
        ).provenance["tuning"]
        for values in (ratings, flipped)
    )
    assert first["scores"] == second["scores"]
    assert first["held_out"]["input"] == pytest.approx(-second["held_out"]["input"])


def write_word_task(kind, directory, english, target):
    """Write a task of `kind` on which `target` scores higher than `english`."""
    random = np.random.default_rng(1)
    words = random.choice(english.keys[200:], 300, replace=False).tolist()
    nearest = [[word for word, _ in near] for near in target.neighbours(words, 30)]
    path = directory / f"{kind}.tsv"
    if kind == "search":
        path = directory / kind
        (path / "qrels").mkdir(parents=True)
        for name, texts in ("queries", words), ("corpus", [near[-1] for near in nearest]):
            lines = (
                json.dumps({"_id": f"{name}{i}", "text": text}) for i, text in enumerate(texts)
            )
            (path / f"{name}.jsonl").write_text("\n".join(lines))
        qrels = "".join(f"queries{index}\tcorpus{index}\t1\n" for index in range(300))
        (path / "qrels/test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{qrels}")
    elif kind == "classes":
        rows = (f"the {word}\t{label}\n" for label in range(8) for word in nearest[label])
        path.write_text("text\tlabel\n" + "".join(rows))
    else:
        template = "the {} was there" if kind == "sentences" else "{}"
        pairs = [(word, random.choice(near)) for word, near in zip(words, nearest, strict=True)]
        rows = (
            "\t".join([*map(template.format, pair), f"{target.similarity(*pair):.4f}\n"])
            for pair in pairs
        )
        path.write_text("".join(rows))
    return path


@pytest.mark.parametrize("kind", ["words", "sentences", "classes", "search"])
def test_words_are_tuned_on_any_task(english, english_graft, tmp_path, kind):
    task = write_word_task(kind, tmp_path, english, english_graft.apply(english))
    graft = wg.fit(english, tune_on=task)
    assert_scores_describe_output(graft, english, task)
    if kind in ("words", "search"):
        assert graft.provenance["tuning"]["choice"] == "1.0"


def test_sentence_recipe_is_tuned_between_input_and_encoder(english, tmp_path):
    encoder = wg.enrich(english, "sentences")
    # The cosines of these rows are the means of the input's and the encoder's.
    halfway = np.hstack([normalize_rows(english.matrix), normalize_rows(encoder.matrix)])
    task = write_word_task("words", tmp_path, english, wg.Vectors(english.keys, halfway))
    graft = wg.fit(english, "sentences", tune_on=task)
    assert 0 < float(graft.provenance["tuning"]["choice"]) < 1
    assert_scores_describe_output(graft, english, task)


def test_held_out_score_includes_added_words_and_reduced_width(group_pairs, tmp_path):
    (tmp_path / "synonyms.txt").write_text("".join(f"new{key} => {key}\n" for key in KEYS[:200]))
    options = {"synonyms": tmp_path / "synonyms.txt", "add_words": True, "dim": 8}
    graft = wg.fit(ITEMS, side=SIDE, tune_on=group_pairs, **options)
    expected = score_task(split_task(open_task(group_pairs), 0)[1], graft.apply(ITEMS)).score
    assert len(graft.added) == 200
    assert graft.provenance["tuning"]["held_out"]["output"] == pytest.approx(expected, abs=1e-4)


def test_invalid_tuning_is_refused(group_pairs, tmp_path):
    with pytest.raises(wg.InputError, match="whiten has no strength"):
        wg.fit(ITEMS, "whiten", tune_on=group_pairs)
    with pytest.raises(wg.InputError, match="one task"):
        wg.fit(ITEMS, side=SIDE, tune_on=[group_pairs])
    with pytest.raises(wg.OutputError):
        wg.enrich_file(ITEMS, group_pairs, side=SIDE, tune_on=group_pairs)
    unknown = write_pairs(tmp_path / "unknown.csv", [(f"a{key}", f"b{key}") for key in KEYS])
    with pytest.raises(wg.FitError, match="covers only 0"):
        wg.fit(ITEMS, side=SIDE, tune_on=unknown)
