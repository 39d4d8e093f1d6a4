from dataclasses import replace

import wordgraft as wg
from wordgraft.graft.builder import build_graft
from wordgraft.graft.steps import Unit
from wordgraft.vectors.provenance import build_credit, create_record


def test_info_counts_actual_rows(run_cli, tmp_path):
    (tmp_path / "v").write_bytes(b"9 2\n[red] 3 4\npad 0 0\ncaf\xc3 0 1\n[red] 1 1\n")
    result = run_cli("info", tmp_path / "v")
    assert result.stdout.splitlines() == [
        "format       word2vec-text",
        "rows         3",
        "width        2",
        "row lengths  1 shortest, 3 median, 5 longest",
        "zero rows    1",
        'first keys   "[red]", "pad", "caf\\udcc3"',
    ]
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["warning", "warning"]


def test_info_prints_provenance_of_graft_and_output(run_cli, tmp_path):
    text = wg.Vectors(["cat", "dog"], [[3, 4], [0, 2]])
    sources = [build_credit("WordNet"), build_credit(str(tmp_path / "side.bin"))]
    graft = build_graft([Unit()], text, ["cat"])
    graft = replace(graft, provenance=create_record(recipe="retrofit", seed=0, sources=sources))
    graft.save(tmp_path / "g")
    graft.apply_file(text, tmp_path / "out.parquet")
    for name in ("g", "out.parquet"):
        output = run_cli("info", tmp_path / name).stdout
        for expected in (
            wg.__version__,
            "retrofit",
            "side.bin",
            "WordNet 3.0",
            "Miller",
            "Faruqui",
        ):
            assert expected in output
        assert str(tmp_path) not in output
