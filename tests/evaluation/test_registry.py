import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pooch
import pytest

from wordgraft.errors import InputError, WordgraftWarning
from wordgraft.evaluation import load_benchmark, read_words, registry

CONTENT = b"cat\tdog\t7\nsun\tmoon\t5\n"
SIZES = {
    "MEN": 3000, "men-pos": 3000, "men_dev": 2000, "men-test": 1000, "WS-353": 353,
    "ws353-sim": 203, "WordSim353-rel": 252, "simlex": 999, "simlex-pos": 999,
    "SimVerb-3500": 3500, "simverb-dev": 500, "SimVerb-3000-test.txt": 3000, "MTurk-771": 771,
    "mturk287": 287, "RW-Stanford": 2034, "semsim": 7576, "VisSim": 7576, "mc30": 30,
    "EN-RG-65.txt": 65, "verb143": 144, "yp130": 130,
}  # fmt: skip


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, length, body = self.server.replies.pop(0)
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def replies(tmp_path, monkeypatch):
    """What a local server will answer, in turn, for the only published set: `tiny`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies = []
        url = f"http://127.0.0.1:{server.server_port}/tiny.txt"
        tiny = registry.PublishedSet("tiny", url, hashlib.sha256(CONTENT).hexdigest())
        monkeypatch.setattr(registry, "list_published_sets", lambda language: [tiny])
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.delenv("WORDGRAFT_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.replies
        server.shutdown()


def test_fetch_downloads_set_once(replies):
    replies += [(200, len(CONTENT), CONTENT)] * 2
    assert len(load_benchmark("tiny")) == 2
    assert read_words("TINY") == ["cat", "dog", "sun", "moon"]
    assert len(replies) == 1


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((200, len(CONTENT), CONTENT[:10]), "connection"),
        ((200, 10, CONTENT[:10]), "checksum"),
        ((404, 0, b""), "404"),
    ],
)
def test_fetch_recovers_from_failed_download(replies, tmp_path, reply, cause):
    replies += [reply, (200, len(CONTENT), CONTENT)]
    with pytest.raises(InputError, match=f"{cause}.*WORDGRAFT_DATA"):
        load_benchmark("tiny")
    assert not list((tmp_path / "cache").iterdir())
    assert len(load_benchmark("tiny")) == 2


def test_fetch_replaces_corrupt_cached_file(replies, tmp_path):
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "tiny.txt").write_bytes(CONTENT[:10])
    replies.append((200, len(CONTENT), CONTENT))
    assert len(load_benchmark("tiny")) == 2


def test_fetch_never_writes_to_data_directory(replies, tmp_path, monkeypatch):
    monkeypatch.setenv("WORDGRAFT_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"has no tiny\.txt"):
        load_benchmark("tiny")
    (tmp_path / "tiny.txt").write_bytes(CONTENT[:10])
    with pytest.warns(WordgraftWarning, match="differs from the published"):
        assert len(load_benchmark("tiny")) == 1
    assert (tmp_path / "tiny.txt").read_bytes() == CONTENT[:10]


@pytest.mark.filterwarnings("error", "ignore:.*differs from the published")
@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("ru-hj", "hj.csv", ",word1,word2,similarity\n0,кот,пёс,0.5\n1,дом, лес,0.25\n"),
        ("DE-SimLex", "simlex-german.txt", "word 1\tword 2\tscore\rrot\tblau\t0.5\rtag\tuhr\t0.25"),
    ],
)
def test_load_benchmark_reads_layouts_of_other_languages(
    name, file, content, tmp_path, monkeypatch
):
    monkeypatch.setenv("WORDGRAFT_DATA", str(tmp_path))
    (tmp_path / file).write_bytes(content.encode())
    assert list(load_benchmark(name).ratings) == [0.5, 0.25]


def test_unknown_set_name_error_lists_valid_names():
    with pytest.raises(InputError, match=r"data/men\.txt is neither.*ws353"):
        load_benchmark("data/men.txt")


@pytest.mark.filterwarnings("error")
def test_every_published_set_loads(shared_data, monkeypatch):
    monkeypatch.setenv("WORDGRAFT_DATA", str(shared_data))
    sets = {name: load_benchmark(name) for name in SIZES}
    assert {name: len(entry) for name, entry in sets.items()} == SIZES
    assert len({entry.name for entry in sets.values()}) == len(registry.list_published_sets())
    np.testing.assert_array_equal(sets["simlex"].ratings, sets["simlex-pos"].ratings)
    assert sets["men-pos"].pos.count("noun") == 2005
    assert sets["simlex-pos"].pos.count("verb") == 222
