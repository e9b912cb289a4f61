"""The patches of an ONNX file, however it was exported."""

import numpy as np
import onnx
import pytest

from llc_dask import UserError
from llc_dask.method.settings import Settings
from llc_dask.networks import runner
from llc_dask.networks.graphs import graph_of
from llc_dask.overrides import resolve
from tests.networks.tiny import tiny_network, weights_of

IMAGE = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)


@pytest.fixture
def descriptor_of(tiny):
    def descriptor_of(model=None, **keys):
        if model:
            onnx.save(model, tiny)
        keys = {"kind": "network", "network": tiny, "side": 32} | keys
        return resolve("llc", {"descriptor": keys}).channels["sift"].descriptor

    return descriptor_of


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def layers_by_hand(mean=(0.485, 0.456, 0.406), deviation=(0.229, 0.224, 0.225)):
    """`middle` (8, 8, 16) and `late` (4, 4, 24)."""
    values, weights = (IMAGE / 255 - mean) / deviation, weights_of()
    middle = np.einsum("yixjc,ocij->yxo", values.reshape(8, 4, 8, 4, 3), weights["first"]).clip(0)
    return middle, np.einsum("yixjc,ocij->yxo", middle.reshape(4, 2, 4, 2, 16), weights["second"])


def assert_patches_are(descriptor, grid, atol=0.005):
    found = descriptor.appearance(descriptor.describe(IMAGE).values)
    np.testing.assert_allclose(found, unit(grid.reshape(len(found), -1)), atol=atol)


@pytest.mark.parametrize(
    ("outputs", "shape", "layers"),
    [
        (["middle", "late", "pooled"], ("n", 3, "h", "w"), "-1"),
        (["pooled", "middle", "late"], (1, 3, 32, 32), 1),
        (["late_last", "pooled"], (1, 32, 32, 3), -1),
        (["pooled"], (1, 32, 32, 3), -1),  # a classifier, whose inner maps have channels first
        (["pooled"], ("n", 3, "h", "w"), "late"),
    ],
)
def test_a_cell_of_the_map_is_a_patch(descriptor_of, outputs, shape, layers):
    descriptor = descriptor_of(tiny_network(outputs, shape=shape), layers=layers)
    assert_patches_are(descriptor, late := layers_by_hand()[1])
    described = descriptor.describe(IMAGE)
    assert described.centres[[0, 1, -1]].tolist() == [[3.5, 3.5], [11.5, 3.5], [27.5, 27.5]]
    np.testing.assert_allclose(described.summary, unit(late.max(axis=(0, 1))), atol=1e-5)


def test_a_tensor_may_be_named_by_a_number(descriptor_of):
    graph = (model := tiny_network(["pooled"])).graph
    graph.node[2].output[0] = graph.node[3].input[0] = "191"
    assert_patches_are(descriptor_of(model, layers="191"), layers_by_hand()[0])


def test_a_large_input_gets_as_many_pixels(descriptor_of):
    assert descriptor_of(side=400).decoding.longest_side == 600


def test_layers_are_joined_on_the_finest_grid(descriptor_of):
    middle, late = layers_by_hand()
    joined = np.dstack([unit(middle), unit(late).repeat(2, axis=0).repeat(2, axis=1)])
    assert_patches_are(descriptor_of(layers="2,1"), joined)


def test_the_scale_of_pixels_can_be_set(descriptor_of):
    assert_patches_are(descriptor_of(mean="0", deviation=0.5), layers_by_hand(0, 0.5)[1])


def test_without_a_pooled_output_the_summary_is_the_mean(descriptor_of):
    summary = descriptor_of(tiny_network(["late"])).describe(IMAGE).summary
    np.testing.assert_allclose(summary, unit(layers_by_hand()[1].mean(axis=(0, 1))), atol=1e-5)


@pytest.mark.parametrize(("bits", "atol"), [("auto", 0.005), (8, 0.03)])
def test_tokens_are_patches_and_the_class_token_is_the_summary(descriptor_of, bits, atol):
    descriptor, late = descriptor_of(tiny_network(["tokens"]), bits=bits), layers_by_hand()[1]
    assert_patches_are(descriptor, late @ weights_of()["mixing"].T, atol)
    summary = descriptor.describe(IMAGE).summary
    np.testing.assert_allclose(summary, unit(late.max(axis=(0, 1))), atol=1e-5)
    graph = onnx.load_model_from_string(graph_of(descriptor.digest)).graph
    assert ("MatMul" in {node.op_type for node in graph.node}) == (bits == "auto")
    # A pair of products with a byte must fit 16 bits, or CPUs without VNNI would saturate.
    weights = [onnx.numpy_helper.to_array(one) for one in graph.initializer]
    peaks = [np.abs(one).max() for one in weights if one.dtype == np.int8]
    assert max(peaks, default=0) == (64 if bits == 8 else 0)


def test_a_graph_keeps_its_own_size_and_may_be_grey(descriptor_of):
    descriptor = descriptor_of(tiny_network(shape=(1, 1, 16, 48)), side=224)
    described = descriptor.describe(IMAGE)
    assert (described.size, described.values.shape) == ((48, 48), (2 * 6, 24))
    assert described.centres[-1].tolist() == [43.5, 35.5]


def test_weights_beside_the_file_are_taken_in(descriptor_of, tiny):
    onnx.save(tiny_network(), tiny, save_as_external_data=True, location="weights.data")
    descriptor = descriptor_of()
    tiny.with_name("weights.data").unlink()
    assert_patches_are(descriptor, layers_by_hand()[1])


def test_ignoring_mirrors_gives_a_mirror_image_the_same_patches(descriptor_of):
    descriptor = descriptor_of(ignore="mirror")
    plain, mirrored = descriptor.describe(IMAGE), descriptor.describe(IMAGE[:, ::-1])
    halves = plain.values.reshape(2, 4, 4, -1)
    np.testing.assert_array_equal(mirrored.values.reshape(halves.shape), halves[::-1, :, ::-1])
    np.testing.assert_array_equal(mirrored.summary, plain.summary)


def test_other_weights_in_the_same_file_get_other_keys(descriptor_of):
    first, again, other = (descriptor_of(tiny_network(seed=n)).stored_settings for n in (0, 0, 1))
    assert first == again != other


def test_a_damaged_conversion_is_made_again(descriptor_of, tmp_path):
    first = descriptor_of()
    (chunk,) = tmp_path.glob("home/llc-dask/networks/*/graph/c/0")
    chunk.write_bytes(bytes(8) + chunk.read_bytes()[8:])
    assert descriptor_of() == first


def test_a_networks_keys_reach_only_its_channels(network_job):
    settings = resolve("resnet", network_job["set"] | {"channels": "network+coarse+sift"})
    assert [one.side for one in settings.networks] == [48, 48]
    assert Settings.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"layers": 3}, "no layer 3. Set descriptor.layers to numbers from 0 to 2"),
        ({"layers": "pooled"}, "no layer pooled.*early, middle, late"),
        ({"network": "missing.onnx"}, "Cannot use the network missing.onnx.*No such file"),
        ({"network": __file__}, "Cannot use the network .*test_descriptor.py"),
        ({"deviation": "1,0,1"}, "descriptor.deviation cannot be"),
        ({"bits": 4}, "descriptor.bits cannot be"),
    ],
)
def test_a_mistake_is_named(descriptor_of, keys, told):
    with pytest.raises(UserError, match=told):
        descriptor_of(**keys)


def test_a_provider_is_used_if_it_is_installed_and_starts(monkeypatch):
    import onnxruntime

    def make():
        return runner.Runner(tiny_network().SerializeToString(), runner.Input(32, [0] * 3, [1] * 3))

    def on_the_cpu(graph, options, providers, **others):
        asked.append(providers)
        return real(graph, options, ["CPUExecutionProvider"], **others)

    asked, real = [], onnxruntime.InferenceSession
    monkeypatch.setenv("LLC_DASK_PROVIDER", "OtherExecutionProvider")
    with pytest.raises(UserError, match=r"only .*CPUExecutionProvider are installed"):
        make()
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["OtherExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "InferenceSession", on_the_cpu)
    with pytest.raises(UserError, match="could not start"):
        make()
    assert asked == [["OtherExecutionProvider"]]
