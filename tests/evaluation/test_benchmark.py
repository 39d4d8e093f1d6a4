import numpy as np
import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation import Benchmark, load_benchmark, load_benchmarks

PAIRS = [("cat", "dog"), ("null", "007"), ("Sun", "moon")]


@pytest.fixture
def write_file(tmp_path):
    def write(text):
        path = tmp_path / "ratings.txt"
        path.write_text(text, encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{a}\t{b}\t{r}"),
        ("# Word 1\tWord 2\tHuman (mean)", "{a}\t{b}\t{r}"),
        ("", "{a}-n {b}-j {r}"),
        ("Wort A;Wort B;Urteil", "{a};{b};{comma}"),
        ("", "{r},{a},{b}"),
        (",first,second,judged", "{n},{a},{b},{r}"),
        ("", "{a}\t{b}\tV\t{r}\tSYNONYMS"),
        ("id,sd,Word 1,Word 2,Rating,note", "p{n},0.{n},{a},{b},{r},"),
        ("a,b,,judged", "{a},{b},,{r}"),
    ],
)
def test_load_benchmark_reads_every_layout(write_file, header, row):
    ratings = ["7.5", "1", "4.25"]
    lines = [
        row.format(a=a, b=b, r=r, comma=r.replace(".", ","), n=n)
        for n, ((a, b), r) in enumerate(zip(PAIRS, ratings, strict=True))
    ]
    benchmark = load_benchmark(write_file("\n".join([header, *lines])))
    assert (benchmark.pairs, benchmark.ratings.tolist()) == (PAIRS, [7.5, 1, 4.25])


def test_load_benchmark_keeps_leading_zeros(write_file):
    assert load_benchmark(write_file("001 002 3\n003 004 5\n")).pairs[0] == ("001", "002")


def test_load_benchmark_strips_suffix_only_if_every_word_has_one(write_file):
    assert "vitamin-a" in load_benchmark(write_file("vitamin-a rock-n 3\ncat dog 4\n")).words
    tagged = load_benchmark(write_file("run-v go-v 3\nred-j car-n 4\n"))
    assert (tagged.words, tagged.pos) == ({"run", "go", "red", "car"}, ["verb", "mixed"])


def test_load_benchmark_refuses_ambiguous_columns(write_file):
    path = write_file("a,b,ann,bob\ncat,dog,1,5\nsun,moon,7,2\n")
    with pytest.raises(InputError, match=r'which columns.*3 "ann".*columns='):
        load_benchmark(path)
    assert load_benchmark(path, [1, "B", "bob"]).ratings.tolist() == [5, 2]
    with pytest.raises(InputError, match="a different column for each"):
        load_benchmark(path, [1, 1, 3])


@pytest.mark.parametrize("rating", ["about 3.5", "#DIV/0!", "inf", "1,500"])
@pytest.mark.parametrize("line", [1, 3])
def test_load_benchmark_names_line_of_invalid_rating(write_file, rating, line):
    rows = ["x\ty\t1.5", "x\tz\t2.5", "y\tz\t3.5"]
    rows.insert(line - 1, f"cat\tdog\t{rating}")
    with pytest.raises(InputError, match=f'ratings.txt, line {line}: "cat'):
        load_benchmark(write_file("\n".join(rows)))


def test_load_benchmark_refuses_file_without_numbers(write_file):
    with pytest.raises(InputError, match="has no rating"):
        load_benchmark(write_file("cat\tis\tanimal\ndog\tis\tanimal\n"))


def test_benchmark_requires_finite_rating_per_pair():
    with pytest.raises(InputError, match="one finite rating"):
        Benchmark("mine", PAIRS, [1, 2, np.nan])


def test_load_benchmarks_deduplicates_names():
    sets = [Benchmark("mine", PAIRS, [1, 2, 3]) for _ in range(2)]
    assert [entry.name for entry in load_benchmarks(sets)] == ["mine", "mine (2)"]


def test_load_benchmark_skips_commented_row(write_file):
    text = "# Rated in May, June, July\ncat,dog,3\n# sun,moon,4\npen,ink,5\n"
    assert load_benchmark(write_file(text)).ratings.tolist() == [3, 5]


def test_load_benchmark_keeps_first_pair_of_aliases(write_file):
    assert len(load_benchmark(write_file("score\trating\t7.5\ncat\tdog\t3\n"))) == 2


def test_load_benchmark_negates_distances(write_file):
    path = write_file("a,b,distance\ncat,dog,1\nsun,ink,5\n")
    with pytest.warns(WordgraftWarning, match="distances"):
        assert load_benchmark(path).ratings.tolist() == [-1, -5]
    assert load_benchmark(path, ratings_are="similarities").ratings.tolist() == [1, 5]


@pytest.mark.parametrize("rating", ["NA", "NaN", ""])
def test_load_benchmark_skips_and_counts_missing_rating(write_file, rating):
    path = write_file(f"x\ty\t1.5\ncat\tdog\t{rating}\ny\tz\t3.5\n")
    with pytest.warns(WordgraftWarning, match=r"skipped 1 row with no rating \(line 2\)"):
        assert load_benchmark(path).pairs == [("x", "y"), ("y", "z")]


@pytest.mark.parametrize(
    "header",
    [
        "word,category,Human,Body",
        "noun,class,rating,frequency",
        "word,feature,mean,sd",
        "word1,word2,rating,score",
    ],
)
def test_load_benchmark_refuses_norms_and_several_ratings(write_file, header):
    path = write_file(f"{header}\nelk,deer,1.5,3\nowl,bird,2.5,7\n")
    with pytest.raises(InputError, match=r"which columns.*columns="):
        load_benchmark(path)
    assert load_benchmark(path, "1,2,4").ratings.tolist() == [3, 7]


def test_load_benchmark_prefers_exact_column_name(write_file):
    path = write_file("word1,word2,score (SD),score\nelk,deer,1.5,3\nowl,bird,2.5,7\n")
    assert load_benchmark(path).ratings.tolist() == [3, 7]


def test_load_benchmark_reads_ragged_tabbed_rows_with_columns(write_file):
    path = write_file("s\t1\t4.5\ta b\tc d\ns\t4\t0.5\te f\tg h\tsource\ns\t2\t2\ti j\tk l\n")
    assert load_benchmark(path, [4, 5, 3]).ratings.tolist() == [4.5, 0.5, 2]
