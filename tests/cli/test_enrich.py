import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from gensim.models import KeyedVectors

import wordgraft as wg
from wordgraft.cli.demo_data import HIDDEN_WORDS, KNOWN_WORDS, run_demo


@pytest.fixture(scope="module")
def directory(english, run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("enrich")
    english.save(directory / "in.bin")
    result = run_cli("enrich", "in.bin", "-o", "out.bin", "--save-graft", "g", cwd=directory)
    (directory / "stdout").write_text(result.stdout)
    return directory


def test_the_output_loads_in_gensim_and_is_the_apis(directory, english, english_graft):
    model = KeyedVectors.load_word2vec_format(directory / "out.bin", binary=True)
    assert model.index_to_key == english.keys
    np.testing.assert_array_equal(model.vectors, english_graft.apply(english).matrix)


def test_each_sources_reach_and_check_are_printed(directory, english_graft):
    lines = (directory / "stdout").read_text().splitlines()
    for check in english_graft.checks:
        line = next(line for line in lines if line.startswith(check.source))
        assert line.split()[-4:-2] == [f"{check.words:,}", f"{check.score:.3f}"]


def test_apply_and_a_second_run_in_place_give_the_same_bytes(directory, run_cli):
    run_cli("apply", "g", "in.bin", "-o", "applied.bin", cwd=directory)
    # A graft records its input's name, so the copy has the same one.
    (directory / "copy").mkdir()
    (directory / "copy/in.bin").write_bytes((directory / "in.bin").read_bytes())
    run_cli("enrich", "copy/in.bin", "-o", "copy/in.bin", "--save-graft", "g2", cwd=directory)
    outputs = "out.bin", "applied.bin", "copy/in.bin"
    assert len({(directory / name).read_bytes() for name in outputs}) == 1
    assert (directory / "g").read_bytes() == (directory / "g2").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["apply", "g", "out.bin"], "out.bin is from another space"),
        (["apply", "in.bin", "g"], "in.bin is not a graft"),
        (["enrich", "missing.bin"], "missing.bin: no such file"),
        (["enrich", "in.bin", "--recipe", "best"], 'no recipe "best"'),
        (["enrich", "in.bin", "--images", "missing.bin"], "missing.bin: no such file"),
        (["enrich", "in.bin", "--save-graft", "in.bin"], "would replace"),
        (["enrich", "in.bin", "--save-graft", "no/g"], "there is no directory no"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_output_whole(directory, run_cli, arguments, cause):
    (directory / "kept.bin").write_text("earlier")
    result = run_cli(*arguments, "-o", "kept.bin", cwd=directory, fails=True)
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1
    assert (directory / "kept.bin").read_text() == "earlier"


def test_hold_out_takes_lists_and_rating_sets(directory, run_cli):
    (directory / "list.txt").write_text("dog\n")
    (directory / "pairs.csv").write_text("word1,word2,score\ncat,buy,3\nhouse,car,1\n")
    held = "--hold-out", "list.txt", "--hold-out", "pairs.csv"
    run_cli("enrich", "in.bin", "-o", "held.bin", "--save-graft", "held", *held, cwd=directory)
    words = {"dog", "dogs", "cat", "bought", "cars"}
    assert words <= wg.Graft.load(directory / "g").taught
    assert not words & wg.Graft.load(directory / "held").taught


def test_predict_writes_a_table_in_which_words_stay_text(directory, english, run_cli):
    wg.Vectors(["=1+1", *english.keys[1:]], english.matrix).save(directory / "odd.bin")
    (directory / "words.txt").write_text("dog\nbecause\n=1+1\n")
    run_cli("predict", "odd.bin", "--words", "words.txt", "-o", "visual.csv", cwd=directory)
    table = pl.read_csv(directory / "visual.csv")
    assert table.shape == (3, 302)
    assert dict(table.select("word", "taught").rows()) == {
        "dog": True,
        "because": False,
        "'=1+1": False,
    }


def test_the_demos_claims_hold():
    demo = run_demo()
    assert set(KNOWN_WORDS) <= demo.graft.taught
    assert not demo.graft.taught & {*HIDDEN_WORDS, *demo.synonyms}
    near = {word: dict(demo.after.most_similar(word, topn=4)) for word in ("skype", "difficult")}
    assert "whatsapp" in near["skype"]
    assert "hard" in near["difficult"] and "easier" not in near["difficult"]
    plain = min(demo.compute_synonym_rank(demo.before), demo.compute_synonym_rank(demo.whitened))
    assert demo.compute_synonym_rank(demo.after) < 0.9 * plain


def test_every_command_has_an_example_and_help_needs_no_numpy():
    code = """if True:
        import sys
        from wordgraft.cli.app import build_app
        for command in build_app().registered_commands:
            assert f"wordgraft {command.name}" in command.callback.__doc__, command.name
        assert "numpy" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.both_environments
def test_enriching_needs_no_extra(directory):
    code = """if True:
        import sys, wordgraft as wg
        wg.enrich("in.bin")
        assert not {"torch", "numba", "sklearn", "matplotlib", "gensim"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=directory)


def test_a_run_prints_its_language_matches_controls_and_terms(directory, english, run_cli):
    wg.Vectors(["Zork", *english.keys[1:900]], english.matrix[:900, :8]).save(directory / "own.txt")
    (directory / "dog.txt").write_text("dog\n")
    sources = "--side", "own.txt", "--no-teacher", "--save-unmatched", "unmatched.csv"
    controls = "--weight", "own.txt=2", "--shuffle", "side", "--hold-out-of", "images=dog.txt"
    result = run_cli("enrich", "in.bin", "-o", "c.safetensors", *sources, *controls, cwd=directory)
    for fact in ("English", "899 of 900", '"Zork"', "2 keys", "shuffled after", "WordNet 3.0"):
        assert fact in result.stdout
    assert "teacher" not in result.stdout
    assert wg.load(directory / "c.safetensors").provenance["sources"][-1]["weight"] == 2
    assert pl.read_csv(directory / "unmatched.csv").row(0) == ("own.txt", "Zork")
