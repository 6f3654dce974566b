"""The network's definition, and what a weights file must be to load."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from training_support import small_architecture

from anytime_yolo_ros import AnytimeYoloError
from anytime_yolo_ros.architecture import (
    BLOCK_STRIDES,
    HEAD_KINDS,
    IMAGE,
    Head,
    check_architecture,
)
from anytime_yolo_ros.model.blocks import BLOCK_TYPES
from anytime_yolo_ros.model.heads import HEAD_TYPES
from anytime_yolo_ros.model.network import AnytimeYolo, load_model, save_model
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.graphs import Borders, Graphs
from anytime_yolo_ros.variants import HEAD_STYLES, VARIANTS, gelan
from anytime_yolo_ros.weights import ModelInfo, Quality, Weights, save_weights

FIXED_DFL_WEIGHTS = 16  # YOLOv9 counts its bins' distances as parameters.


def lively_model(architecture):
    """Random weights, with statistics under which no layer's output dies away."""
    torch.manual_seed(0)
    model = AnytimeYolo(architecture, 3)
    for norm in model.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.momentum = 1.0
            norm.weight.data.uniform_(0.3, 0.7)
            norm.bias.data.uniform_(-0.5, 0.5)
    with torch.no_grad():
        model(torch.rand(4, 3, 64, 96), architecture.sub_exits)
    return model.eval().requires_grad_(False)


@pytest.mark.parametrize(
    ("variant", "class_width", "count"),
    [
        ("gelan-t", 80, 2_036_560),
        ("gelan-t", None, 2_442_640),
        ("gelan-t-transposed", None, 2_478_480),
        ("gelan-m", None, 20_124_000),
        ("gelan-m-transposed", None, 20_636_640),
    ],
)
def test_parameter_counts_are_yolov9s(variant, class_width, count):
    architecture = gelan(variant, sub_exits=3, heads="paper", class_count=80)
    if class_width:
        heads = tuple(Head(at, "yolo", class_width, 64, 4) for at in architecture.sub_exits)
        architecture = replace(architecture, heads=heads)
    with torch.device("meta"):
        model = AnytimeYolo(architecture, 80)
    assert sum(weight.numel() for weight in model.parameters()) + FIXED_DFL_WEIGHTS == count


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("sub_exits", [3, 9, 15])
@pytest.mark.parametrize("heads", HEAD_STYLES)
def test_every_variant_is_a_valid_table(variant, sub_exits, heads):
    architecture = gelan(variant, sub_exits, heads)
    check_architecture(architecture)
    assert len(architecture.heads) == sub_exits
    for exit in architecture.exits:
        assert [architecture.strides[at] for at in exit] == [8, 16, 32]


def test_the_checker_knows_the_kinds_that_can_be_built():
    assert BLOCK_STRIDES.keys() == BLOCK_TYPES.keys()
    assert set(HEAD_KINDS) == HEAD_TYPES.keys()


@pytest.mark.parametrize("variant", ["gelan-t", "gelan-t-transposed"])
def test_chunks_equal_one_piece(variant):
    architecture = gelan(variant)
    model, images = lively_model(architecture), torch.rand(1, 3, 64, 96)
    features = {IMAGE: images}
    for exit in architecture.exits:
        chunk = [block for block in architecture.blocks_for(exit) if block not in features]
        model.run_blocks(features, chunk)
        chunked = model.run_heads(features, exit)
        torch.testing.assert_close(chunked, model(images, exit), rtol=0, atol=0)


@pytest.mark.parametrize(
    "architecture", [gelan(), gelan("gelan-m", 3, "paper")], ids=["light", "paper"]
)
def test_fused_equals_unfused(architecture):
    model = lively_model(architecture).double()
    images, others = torch.rand(2, 1, 3, 64, 96).double()
    fused, at = model.fused(), architecture.sub_exits
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fused.modules())
    expected = model(images, at)
    torch.testing.assert_close(fused(images, at), expected, rtol=0, atol=1e-8)
    assert (model(others, at)[at[-1]][0] - expected[at[-1]][0]).abs().max() > 0.01


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    architecture = small_architecture()
    quality = {64: {architecture.last_exit: Quality(0.5, 0.3, 0.6)}}
    info = ModelInfo(architecture, ["a", "b", "c"], 64, quality)
    path, model = tmp_path_factory.mktemp("model") / "good.safetensors", lively_model(architecture)
    save_model(path, model, info, half=False)
    return Weights.open(path), model


def with_metadata(weights, place, value):
    """A copy of the file with one value of its metadata replaced."""
    fields = table = json.loads(json.dumps(weights.info.to_json()))
    *parents, last = place
    for key in parents:
        table = table[key]
    table[last] = value
    path = weights.path.with_name("changed.safetensors")
    safetensors.numpy.save_file(weights.tensors(), path, {"anytime_yolo": json.dumps(fields)})
    return path


def test_a_saved_model_loads_as_it_was(saved):
    weights, model = saved
    loaded = load_model(weights)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert not loaded.training
    assert all(weight.requires_grad for weight in loaded.parameters())


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["architecture", "blocks", 1, "kind"], "ghost", "block 1 is of the unknown kind 'ghost'"),
        (["architecture", "blocks", 1, "inputs"], [5], r"block 1 cannot read from \[5\]"),
        (["architecture", "blocks", 1, "inputs"], [], "block 1 cannot read from"),
        (["architecture", "blocks", 1, "channels"], "16", "block 1 has channels '16'"),
        (["architecture", "blocks", 1, "stride"], 1, "block 1 cannot have stride 1"),
        (["architecture", "blocks", 1, "depth"], 10_000, "depths add up to more than"),
        (["architecture", "heads", 0, "kind"], "mask", "unknown kind 'mask'"),
        (["architecture", "heads", 0, "block"], 0, "head on block 0 has no map"),
        (["architecture", "exits"], [], "no exits"),
        (["architecture", "exits", 0], [0, 3, 4], "names block 0, which has no head"),
        (["architecture", "exits", 0], [4, 3, 2], "does not go fine to coarse"),
        (["architecture"], {}, "lacks 'name'"),
        (["class_names"], "abc", "class names"),
        (["input_size"], 100, "multiple of 32"),
        (["quality", "64", "2-3-5", "ap50"], 55, "not between 0 and 1"),
        (["quality"], [], "damaged"),
        (["format_version"], 2, "upgrade"),
    ],
)
def test_malformed_metadata_is_refused_with_its_cause(saved, place, value, cause):
    with pytest.raises(AnytimeYoloError, match=f"changed.safetensors.*{cause}"):
        Weights.open(with_metadata(saved[0], place, value))


def places_in(value, place=()):
    if place:
        yield place
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places_in(child, (*place, key))


@pytest.mark.filterwarnings("ignore:Initializing zero-element tensors")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.data())
def test_any_change_to_the_metadata_runs_or_gives_one_line(saved, data):
    places = list(places_in(json.loads(json.dumps(saved[0].info.to_json()))))
    values = [None, True, -2, -1, 0, 1, 2, 3, 2.0, 10**30, float("nan"), "", "concat", [], [[]], {}]
    place, value = data.draw(st.sampled_from(places)), data.draw(st.sampled_from(values))
    try:
        model = load_model(Weights.open(with_metadata(saved[0], place, value)))
    except AnytimeYoloError as error:
        assert "changed.safetensors" in str(error) and "\n" not in str(error)
    else:
        exit = model.architecture.last_exit
        assert tuple(model(torch.rand(1, 3, 64, 64), exit)) == exit


def test_a_table_too_large_for_its_tensors_is_refused_without_allocating(saved):
    terabytes = {"kind": "csp_elan", "inputs": [4], "channels": 64, "hidden": 16384, "depth": 100}
    weights = Weights.open(with_metadata(saved[0], ["architecture", "blocks", 5], terabytes))
    with pytest.raises(AnytimeYoloError, match="tensors do not fit") as refusal:
        load_model(weights)
    assert refusal.value.__cause__ is None  # Not a failed allocation.


def test_weights_that_are_not_finite_are_neither_saved_nor_loaded(saved, tmp_path):
    weights, path = saved[0], tmp_path / "broken.safetensors"
    model = load_model(weights)
    model.blocks[0].conv.weight.data[0] = 1e6  # Past float16's range.
    with pytest.raises(AnytimeYoloError, match="not finite"):
        save_model(path, model, weights.info)
    assert not path.exists()

    tensors = weights.tensors() | {"blocks.0.bn.bias": np.full(8, np.nan, np.float32)}
    save_weights(path, weights.info, tensors)
    with pytest.raises(AnytimeYoloError, match="not finite"):
        load_model(Weights.open(path))


def test_one_flipped_bit_in_a_tensor_is_noticed(saved, tmp_path):
    content, path = bytearray(saved[0].path.read_bytes()), tmp_path / "flipped.safetensors"
    content[-100] ^= 1
    path.write_bytes(content)

    with pytest.raises(AnytimeYoloError, match=r"damaged.*checksum"):
        Weights.open(path)


def test_a_file_replaced_after_opening_is_not_taken_for_the_old_one(saved, tmp_path):
    path, tensors = tmp_path / "model.safetensors", saved[0].tensors()
    save_weights(path, saved[0].info, tensors)
    opened = Weights.open(path)
    save_weights(path, opened.info, tensors | {"blocks.0.bn.bias": np.ones(8, np.float32)})
    cache = Cache(opened.sha256)

    with pytest.raises(AnytimeYoloError, match="was replaced"):
        load_model(opened)
    with pytest.raises(AnytimeYoloError, match="was replaced"):
        Graphs(opened, cache).cut(Borders((IMAGE,), (0,)), (64, 64))
    assert not cache.folder.exists()
