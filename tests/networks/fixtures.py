import pytest

from tests.support import SMALL


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    """The tiny network's file. Conversions go to a user's cache of this test's own."""
    import onnx

    from tests.networks.tiny import tiny_network

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    onnx.save(tiny_network(), tmp_path / "tiny.onnx")
    return tmp_path / "tiny.onnx"


@pytest.fixture
def network_job(tiny):
    """The preset `dino`, with the tiny network in its place and one channel beside it."""
    changes = {"descriptor.network": str(tiny), "descriptor.side": 48}
    return {"preset": "dino", "set": SMALL | changes | {"channels": "network+colour"}}
