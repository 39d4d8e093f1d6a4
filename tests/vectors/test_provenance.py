import tomllib
from pathlib import Path

from wordgraft.vectors import provenance


def test_bibliography_has_every_cited_work():
    credits = tomllib.loads(Path(provenance.__file__).with_name("credits.toml").read_text("utf-8"))
    cited = {work for source in credits["sources"].values() for work in source["cite"]}
    assert len(cited) > 3
    assert cited <= credits["works"].keys()


def test_duplicate_file_names_are_numbered_or_keep_their_paths():
    paths = ["/a/v.bin", "/b/v.bin"]
    assert provenance.shorten_names(paths) == ["v.bin", "v.bin (2)"]
    assert provenance.shorten_names(paths, keep_paths=True) == paths
    assert provenance.shorten_names(["/a/v.bin", "o/model"], keep_paths=True) == [
        "v.bin",
        "o/model",
    ]
