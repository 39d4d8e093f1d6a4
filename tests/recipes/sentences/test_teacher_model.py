import json

import numpy as np
import pytest

import wordgraft as wg
from wordgraft.sources.teacher_model import TeacherModel

pytest.importorskip("sentence_transformers")

KEYS = ["cat", "dog", "ask", "text"]


@pytest.fixture
def directory(tmp_path):
    wg.Vectors(KEYS, np.eye(4)).save(tmp_path / "teacher", "model2vec")
    return tmp_path / "teacher"


@pytest.mark.parametrize(
    ("prompts", "default_name", "has_prompt"),
    [
        ({"query": "ask ", "document": "text "}, "query", True),
        ({"query": "ask ", "passage": "text "}, None, True),
        ({"any": "text "}, "any", True),
        ({"query": "ask "}, "query", False),
        ({}, None, False),
    ],
)
def test_encode_uses_document_prompt(directory, prompts, default_name, has_prompt):
    config = {"prompts": prompts, "default_prompt_name": default_name}
    (directory / "config_sentence_transformers.json").write_text(json.dumps(config))
    rows = TeacherModel(directory, "cpu").encode(["dog", "cat cat"])
    assert (rows != 0).tolist() == [[0, 1, 0, has_prompt], [1, 0, 0, has_prompt]]


def test_device_is_the_one_that_the_library_selects(directory):
    from sentence_transformers import SentenceTransformer

    assert TeacherModel(directory).device == str(SentenceTransformer(str(directory)).device)
    assert TeacherModel(directory, "meta").device == "meta"


def test_model_with_custom_module_is_rejected_without_importing_it(directory, tmp_path):
    marker = tmp_path / "imported"
    (directory / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()\nclass Module: ...\n")
    modules = [{"idx": 0, "name": "0", "path": "", "type": "custom.Module"}]
    (directory / "modules.json").write_text(json.dumps(modules))
    with pytest.raises(wg.InputError, match="custom code"):
        TeacherModel(directory)
    assert not marker.exists()
