import secrets
import socket

import numpy as np
import pytest

from wordgraft.errors import InputError, MissingExtraError, WordgraftWarning
from wordgraft.images import embed_photos
from wordgraft.vectors import load

pytest.importorskip("timm")
ray = pytest.importorskip("ray")
cluster = pytest.importorskip("wordgraft.images.cluster")


@pytest.fixture
def two_workers(monkeypatch):
    """A Ray on loopback, with no dashboard, usage statistics or accelerators."""
    monkeypatch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0, "TPU": 0}')
    # Otherwise Ray would leave a token in the home directory.
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with cluster.connect_to_ray("local"):
        yield


def test_two_workers_match_local_result(two_workers, many_photos, tiny_model, run_cli, tmp_path):
    address = ray.get_runtime_context().gcs_address
    assert address.startswith("127.0.0.1:")
    assert "dashboard" not in ray._private.worker._global_node.all_processes
    flags = [f"--{name}={value}" for name, value in tiny_model.items()]
    result = run_cli("images", many_photos, "-o", tmp_path / "out.bin", "--ray", address, *flags)
    assert "Skipped 1 unreadable photo" in result.stderr
    with pytest.warns(WordgraftWarning, match="Skipped 1 unreadable photo"):
        local, distributed = embed_photos(many_photos, **tiny_model), load(tmp_path / "out.bin")
    assert distributed.keys == local.keys
    np.testing.assert_allclose(distributed.matrix, local.matrix, rtol=1e-6)
    actors = ray._private.state.actors().values()
    assert sum("_Worker" in actor["ActorClassName"] for actor in actors) == 2


@pytest.mark.parametrize("name", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server"])
def test_ray_is_not_started_without_loopback_overrides(monkeypatch, name):
    monkeypatch.delattr(f"ray._private.{name}")
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with (
        pytest.raises(MissingExtraError, match=name.rpartition(".")[2]),
        cluster.connect_to_ray("local"),
    ):
        pass


def test_embed_photos_rejects_invalid_ray_address(many_photos, tiny_model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address in ("nowhere", f"127.0.0.1:{closed.getsockname()[1]}"):
            with pytest.raises(InputError, match=f"Cannot reach Ray at {address}"):
                embed_photos(many_photos, ray=address, **tiny_model)
