"""Fuzz wordgraft's own parsers with Atheris. Only wordgraft's errors may be raised.

    pip install atheris
    python scripts/fuzz.py vectors|graft|wordnet CORPUS_DIRECTORY -max_total_time=180

A crash, a hang or runaway memory stops the run and saves its input. To replay an input, name it
in place of the directory. Other options go to libFuzzer.
"""

import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["wordgraft"]):
    from wordnet_database import read_database

    from wordgraft.errors import WordgraftError, WordgraftWarning
    from wordgraft.formats import blocks
    from wordgraft.graft import steps
    from wordgraft.graft.builder import build_graft, set_directions
    from wordgraft.graft.graft import Graft
    from wordgraft.vectors import Vectors, load, open_vectors

LIMITS = ["-timeout=20", "-rss_limit_mb=2000", "-max_len=4096"]
SAMPLE = Vectors(["cat", "café", "7"], np.arange(24).reshape(3, 8) / 4)
WORDNET = {
    "data.noun": "00000001 05 n 02 cat 0 Puss 0 001 @ 00000002 n 0000 | a pet\n"
    '00000002 03 n 01 animal 0 001 + 00000001 v 0101 | a being; "an example"\n',
    "data.verb": "00000001 29 v 01 animate 0 000 01 + 02 00 | give life to\n",
    "data.adj": "00000001 00 s 01 handy(p) 0 000 | near\n",
    "data.adv": "  1 A licence\n",
    "index.sense": "cat%1:05:00:: 00000001 1 18\npuss%1:05:00:: 00000001 1 0\n"
    "animal%1:03:00:: 00000002 1 6\nanimate%2:29:00:: 00000001 1 0\n"
    "handy%5:00:00:near:00 00000001 1 2\n",
    "noun.exc": "mice mouse\n",
    "verb.exc": "",
    "adj.exc": "",
    "adv.exc": "",
}


def generate_vector_seeds(file: Path) -> Iterator[bytes]:
    for format in ("word2vec-binary", "word2vec-text", "glove", "csv", "safetensors"):
        SAMPLE.save(file, format)
        yield file.read_bytes()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("vectors.txt", "cat 1 2")
    yield file.read_bytes()
    yield b"2 8\n" + b"".join(b"%s %s" % (key, SAMPLE["7"].tobytes()) for key in (b"a", b"b"))
    yield b'"","word","V1","V2"\r\n"1","cat",0.5,-1\r\n"2","a ""b""",2,1e-3\r\n'
    yield b"\xef\xbb\xbftitle;;\nword;0;1\ncat;0,5;-1\ncat;2;3\n"
    yield b"ice cream\t.5\t-1\n\nApollo 11  2.5 3 \n"


def fuzz_vectors(data: bytes, file: Path) -> None:
    file.write_bytes(data)
    blocks.BLOCK_BYTES = 1 << 22
    whole = load(file)
    assert len(whole.index) == len(whole) or open_vectors(file).format == "safetensors"
    assert np.isfinite(whole.matrix).all()
    blocks.BLOCK_BYTES = 61
    part = open_vectors(file).take(whole.keys[:1])
    assert part.matrix[0].tobytes() == whole.matrix[0].tobytes()


def generate_graft_seeds(file: Path) -> Iterator[bytes]:
    ones = np.ones((8, 4), np.float32)
    inner = [
        steps.Affine(ones, ones[0]),
        steps.Relu(),
        steps.Tanh(),
        steps.Grouped(ones[:2, :2], ones[0, :2]),
    ]
    for graft_steps in [steps.Unit()], [steps.Scale(ones[:, 0]), steps.Append(inner)]:
        plain = build_graft(graft_steps, SAMPLE, ["cat"], keep_norms=True)
        set_directions(plain, SAMPLE.take("cat"), np.ones((1, plain.width), np.float32)).save(file)
        content = file.read_bytes()
        end = 8 + int.from_bytes(content[:8], "little")
        yield content[8:end] + b"\n" + content[end:]


def fuzz_graft(data: bytes, file: Path) -> None:
    # The header's length is filled in, because most mutated headers would fail that check.
    header, _, arrays = data.partition(b"\n")
    file.write_bytes(len(header).to_bytes(8, "little") + header + arrays)
    loaded = Graft.load(file)
    repr(loaded)
    for rows in 1, 3:
        result = loaded.transform(np.ones((rows, loaded.input_width)))
        assert result.shape == (rows, loaded.width) and np.isfinite(result).all()
    assert np.isfinite(loaded.apply(SAMPLE).matrix).all()


def generate_wordnet_seeds(file: Path) -> Iterator[bytes]:
    yield "\f".join(WORDNET.values()).encode()


def fuzz_wordnet(data: bytes, file: Path) -> None:
    for name, content in zip(WORDNET, data.split(b"\f") + [b""] * len(WORDNET), strict=False):
        file.with_name(name).write_bytes(content)
    lexicon = read_database(file.parent)
    for synset in range(len(lexicon)):
        lexicon.lemmas_of(synset)
        lexicon.descendants(synset)


TARGETS = {
    "vectors": (fuzz_vectors, generate_vector_seeds),
    "graft": (fuzz_graft, generate_graft_seeds),
    "wordnet": (fuzz_wordnet, generate_wordnet_seeds),
}


def main(name: str, corpus: str, *options: str) -> None:
    target, generate_seeds = TARGETS[name]
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", WordgraftWarning)
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "input")
        if not Path(corpus).is_file():
            Path(corpus).mkdir(exist_ok=True)
            for number, seed in enumerate(generate_seeds(file)):
                Path(corpus, f"seed-{number}").write_bytes(seed)

        def run_target(data: bytes) -> None:
            with suppress(WordgraftError):
                target(data, file)

        atheris.Setup([sys.argv[0], corpus, *LIMITS, *options], run_target)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
