import json

import numpy as np
import pytest

pytest.importorskip("tensorboard")

from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.projector.projector_plugin import ProjectorPlugin
from werkzeug.test import Client

from wordgraft.errors import InputError
from wordgraft.vectors import Vectors, load

VECTORS = Vectors(["cat", "ice cream", "猫"], np.random.default_rng(0).normal(size=(3, 4)))


def test_tensorboard_serves_written_directory(tmp_path):
    VECTORS.save(tmp_path, "tensorboard")
    routes = ProjectorPlugin(TBContext(logdir=str(tmp_path))).get_plugin_apps()
    served = {
        route: Client(routes[route]).get("?run=.&name=vectors").data
        for route in ["/info", "/tensor", "/metadata"]
    }
    assert json.loads(served["/info"])["embeddings"][0]["tensorShape"] == [3, 4]
    assert served["/tensor"] == VECTORS.matrix.tobytes()
    assert served["/metadata"].decode().splitlines() == VECTORS.keys


def test_load_rejects_mismatched_key_count(tmp_path):
    VECTORS.save(tmp_path, "tensorboard")
    (tmp_path / "metadata.tsv").write_text("word\ncat\ndog\nelk\n")
    with pytest.raises(InputError, match="one key for each line"):
        load(tmp_path)
