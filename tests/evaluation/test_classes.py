import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler

from wordgraft import Vectors, evaluate
from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation.classes import INVERSE_PENALTY, read_classes

RANDOM = np.random.default_rng(0)
WORDS = [f"w{number}" for number in range(60)]
LABELS = RANDOM.choice(3, 400, p=[0.5, 0.3, 0.2])
TEXTS = [[WORDS[3 * RANDOM.integers(20) + label], *RANDOM.choice(WORDS, 2)] for label in LABELS]
NOISE = Vectors(WORDS, RANDOM.normal(size=(60, 8)) + 2, "noise")
GOOD = Vectors(WORDS, NOISE.matrix + 4 * np.eye(8)[np.arange(60) % 3], "good")


@pytest.fixture
def write_file(tmp_path):
    def write(header, row):
        lines = [
            row.format(text=" ".join(text), label=label, n=n, split="test" if n % 2 else "train")
            for n, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True))
        ]
        (tmp_path / "texts.csv").write_text("\n".join([header, *lines]))
        return tmp_path / "texts.csv"

    return write


def compute_peer_accuracy(vectors, folds):
    rows = np.array([vectors[text].mean(axis=0) for text in TEXTS], np.float64)
    classifier = LogisticRegression(C=INVERSE_PENALTY, tol=1e-8)
    peer = make_pipeline(Normalizer(), StandardScaler(), classifier)
    right = [
        peer.fit(rows[folds != fold], LABELS[folds != fold]).predict(rows[folds == fold])
        == LABELS[folds == fold]
        for fold in range(folds.max() + 1)
    ]
    return np.concatenate(right).mean()


@pytest.mark.parametrize("split", ["{split}", "test"])
def test_accuracy_agrees_with_scikit_learn(write_file, split):
    path = write_file("split\tlabel\ttext", split + "\t{label}\t{text}")
    folds = read_classes(path).assign_folds(0)
    before, after = evaluate([NOISE, GOOD], classes=path)
    assert (after.measure, after.items) == ("accuracy", 400 if split == "test" else 200)
    assert before.score == pytest.approx(compute_peer_accuracy(NOISE, folds), abs=0.006)
    assert after.score == pytest.approx(compute_peer_accuracy(GOOD, folds), abs=0.006)
    assert 0 < after.low < after.change < after.high
    assert (after.pairs, after.spearman) == (None, None)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{text}\tc{label}"),
        ("", '{label},"{text}, ""too""\n# and more"'),
        ("Bewertung;Label", "{text};c{label}"),
        (",review,stars", "{n},{text},{label}"),
        ("id,text,source,category", "x{n},{text},web,c{label}"),
    ],
)
def test_read_classes_reads_every_layout(write_file, header, row):
    task = read_classes(write_file(header, row))
    assert task.labels.tolist() == LABELS.tolist()
    assert task.texts[0].startswith(" ".join(TEXTS[0]))


def test_assign_folds_groups_duplicate_texts(tmp_path):
    (tmp_path / "t.tsv").write_text("".join(f"text {n}\tc{n % 2}\n" for n in range(20)) * 2)
    folds = read_classes(tmp_path / "t.tsv").assign_folds(3)
    assert folds[:20].tolist() == folds[20:].tolist()
    assert np.bincount(folds[::2]).tolist() == [4] * 5


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("a,b,c", "{text},x{n},c{label}", "which columns"),
        ("word,category,Body", "w{n},c{label},{n}.5", "which columns"),
        ("noun,category,Body", "w{n},c{label},{n}.5", "which columns"),
        ("", "w{n},c{label},{label}", "which columns"),
        ("word,size", "w{n},{label}.5", "which columns"),
        ("text,label", "{text},c{n}", "400 labels"),
        ("text,label", "{text},c", "1 labels"),
        ("text,label", "{text},more,c{label}", "line 2"),
        ("text,label,split", "{text},c{label},fold {n}", "line 2"),
    ],
)
def test_reader_refuses_ambiguous_or_malformed_table(write_file, header, row, message):
    with pytest.raises(InputError, match=message):
        read_classes(write_file(header, row))


def test_evaluate_applies_columns_to_named_task(write_file, tmp_path):
    path = write_file("a,b,c,part", "x{n},c{label},{text},{split}")
    (tmp_path / "r.csv").write_text("w1,w2,1,5\nw1,w3,7,2\n")
    [row] = evaluate(GOOD, classes=path, columns="c,b")
    assert row.items == 200
    rows = evaluate(GOOD, tmp_path / "r.csv", classes=path, columns=["1,2,4", "classes:c,b"])
    assert (rows[0].items, rows[1].score) == (2, row.score)


def test_read_classes_names_test_labels_absent_from_training(tmp_path):
    path = tmp_path / "t.csv"
    training = "text,label,split\n" + "".join(f"t{n},{n % 2},train\n" for n in range(10))
    path.write_text(training + "a,-1,test\nb,-1,test\n")
    with pytest.raises(InputError, match='2 test rows: "-1"'):
        read_classes(path)
    path.write_text(training + "a,0,test\nb,1,test\nc,rare,test\n")
    with pytest.warns(WordgraftWarning, match='1 test row: "rare"'):
        assert read_classes(path).test_mask.sum() == 3


def test_read_classes_skips_missing_label_among_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("text,label\nx,NA\n" + "a,0\nb,1\n" * 3)
    with pytest.warns(WordgraftWarning, match="1 row with no label"):
        assert read_classes(tmp_path / "t.csv").labels.tolist() == [0, 1] * 3
