from functools import partial
from pathlib import Path

import huggingface_hub
import pytest

from wordgraft.errors import InputError
from wordgraft.vectors import Vectors, load

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """The model names requested from an unreachable hub."""
    requested = []

    def download_file(model, file):
        requested.append(model)
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    monkeypatch.chdir(tmp_path)
    return requested


@pytest.mark.parametrize(
    "path", ["vectors", "dta/vectors.bin", "data/vectors", "./a/b", "a/b/c", Path("owner/model")]
)
def test_load_does_not_query_hub_for_mistyped_path(requests, path):
    Path("data").mkdir()
    with pytest.raises(InputError, match="no such file"):
        load(path)
    assert requests == []


@pytest.mark.parametrize(
    ("name", "model"), [("owner/model-1.5", "owner/model-1.5"), ("hf:gpt2", "gpt2")]
)
def test_load_reports_unavailable_model(requests, name, model):
    with pytest.raises(InputError, match="no such file, and no such model"):
        load(name)
    assert requests == [model]


def test_load_by_name_matches_transformers_table():
    transformers = pytest.importorskip("transformers")
    vectors = load(MODEL)
    table = transformers.AutoModel.from_pretrained(MODEL).get_input_embeddings().weight
    assert vectors.index == transformers.AutoTokenizer.from_pretrained(MODEL).get_vocab()
    assert (vectors.matrix == table.detach().numpy()).all()


def test_load_reads_cached_model_offline_without_optional_files(tmp_path, monkeypatch):
    repository = tmp_path / "models--owner--model"
    (repository / "refs").mkdir(parents=True)
    (repository / "refs/main").write_text("0" * 40)
    (repository / "snapshots").mkdir()
    snapshot = repository / "snapshots" / ("0" * 40)
    Vectors(["cat"], [[1, 2]]).save(snapshot, "model2vec")
    (snapshot / "modules.json").unlink()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    offline = partial(huggingface_hub.hf_hub_download, local_files_only=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    assert load("owner/model").keys == ["cat"]
