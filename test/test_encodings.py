import array
import subprocess

import cv2
import numpy as np
import pytest
from data_support import difference, encode_rows, save_photo, scene
from hypothesis import given, settings
from hypothesis import strategies as st

from anytime_yolo_ros.data.encodings import ENCODINGS, decode_compressed, decode_raw
from anytime_yolo_ros.errors import AnytimeYoloError

SYSTEM_PYTHON = "/usr/bin/python3"  # cv_bridge is built against the system's NumPy.
CV_BRIDGE_SCRIPT = """
import sys, numpy
from cv_bridge.boost.cv_bridge_boost import cvtColor2
frames = numpy.load(sys.argv[1])
numpy.savez(sys.argv[2], **{name: cvtColor2(frames[name], name, "rgb8") for name in frames})
"""


def decode(rows, height, width, encoding, padding=0, is_bigendian=False):
    padded = np.pad(rows, ((0, 0), (0, padding)), constant_values=201)
    data = array.array("B", padded.tobytes())
    return decode_raw(data, height, width, padded.shape[1], encoding, is_bigendian)


def compress(pixels, suffix):
    return array.array("B", cv2.imencode(suffix, pixels)[1].tobytes())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("height", "width", "padding"), [(96, 128, 0), (96, 128, 7), (131, 77, 2)])
def test_every_encoding_gives_the_same_scene(encoding, height, width, padding):
    image = scene(height, width)
    decoded = decode(encode_rows(image, encoding), height, width, encoding, padding)
    is_grey = encoding in ("mono8", "mono16", "8UC1")
    assert decoded.dtype == np.uint8
    assert difference(decoded, image[..., [1, 1, 1]] if is_grey else image) < 2


def test_agrees_with_cv_bridge(tmp_path):
    probe = f"{SYSTEM_PYTHON} -c 'import cv_bridge.boost.cv_bridge_boost'"
    if subprocess.run(probe, shell=True, capture_output=True).returncode:
        pytest.skip("needs cv_bridge for the system's Python (python3-cv-bridge)")
    names = [name for name in ENCODINGS if name.startswith(("rgb", "bgr", "mono", "bayer"))]
    rows = {name: encode_rows(scene(), name) for name in (*names, "yuv422")}
    frames = {
        name: data.view("<u2" if name.endswith("16") else "u1").reshape(96, 128, -1)
        for name, data in rows.items()
    }
    files = [tmp_path / "frames.npz", tmp_path / "rgb.npz"]
    np.savez(files[0], **frames)
    subprocess.run([SYSTEM_PYTHON, "-c", CV_BRIDGE_SCRIPT, *files], check=True)
    expected = np.load(files[1])
    for name, data in rows.items():
        error = np.abs(decode(data, 96, 128, name).astype(int) - expected[name]).max()
        assert error <= (1 if name.endswith("16") else 0), name


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8"])
@pytest.mark.parametrize("step", [12, 13])
def test_three_bytes_a_pixel_are_not_copied(step, encoding):
    data = array.array("B", bytes(2 * step))
    assert np.shares_memory(decode_raw(data, 2, 4, step, encoding), np.frombuffer(data, np.uint8))


def test_big_endian_equals_little_endian():
    rows = encode_rows(scene(), "mono16")
    swapped = rows.view("<u2").byteswap().view(np.uint8)
    big = decode(swapped, 96, 128, "mono16", padding=1, is_bigendian=True)
    assert np.array_equal(big, decode(rows, 96, 128, "mono16"))


def test_a_narrow_range_is_stretched_despite_dead_and_hot_pixels():
    ramp = np.tile(np.arange(256, dtype="<u2"), (40, 1))
    thermal = ramp + 29_000
    thermal[0, 0], thermal[5, 5] = 65_535, 0
    decoded = decode(thermal.view(np.uint8), 40, 256, "mono16")[..., 0]
    assert difference(decoded, ramp) < 1
    assert (decoded[0, 0], decoded[5, 5]) == (255, 0)


def test_nv12_whose_step_counts_the_colour_plane():
    rows = encode_rows(scene(), "nv12")
    assert np.array_equal(decode_raw(rows, 96, 128, 192, "nv12"), decode(rows, 96, 128, "nv12"))


@pytest.mark.parametrize(
    ("size", "height", "width", "step", "encoding", "cause"),
    [
        (47, 4, 4, 12, "rgb8", "truncated: 47 bytes.* need 48"),
        (0, 4, 4, 12, "rgb8", "truncated"),
        (16, 4, 4, 4, "nv12", "truncated"),
        (48, 4, 4, 11, "bgr8", "step 11 is too small"),
        (48, 4, 4, 4, "yuyv", "step 4 is too small"),
        (0, 0, 4, 12, "rgb8", "empty"),
        (32, 4, 4, 8, "16UC1", "depth"),
        (64, 4, 4, 16, "32FC1", "depth"),
        (48, 4, 4, 12, "hsv8", "unknown encoding 'hsv8'.*rgb8"),
        (48, 9000, 9000, 27000, "rgb8", "limit of 64,000,000 pixels"),
    ],
)
def test_a_bad_frame_names_its_cause(size, height, width, step, encoding, cause):
    with pytest.raises(AnytimeYoloError, match=cause):
        decode_raw(bytes(size), height, width, step, encoding, 0)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(ENCODINGS), *[st.integers(0, 6)] * 2, st.integers(0, 50), st.integers(0, 400)
)
def test_any_header_gives_an_image_or_our_error(encoding, height, width, step, size):
    try:
        image = decode_raw(bytes(size), height, width, step, encoding, 0)
    except AnytimeYoloError:
        return
    assert image.shape == (height, width, 3)


@pytest.mark.parametrize(
    ("format", "suffix", "order"),
    [
        ("jpeg", ".jpg", [2, 1, 0]),
        ("", ".png", [2, 1, 0]),
        ("rgb8; jpeg compressed bgr8", ".jpg", [2, 1, 0]),
        ("rgb8; png compressed rgb8", ".png", [0, 1, 2]),
    ],
)
def test_compressed_colour(format, suffix, order):
    data = compress(np.ascontiguousarray(scene()[..., order]), suffix)
    assert difference(decode_compressed(data, format), scene()) < 2


def test_a_compressed_mosaic_is_given_its_colour():
    data = compress(encode_rows(scene(), "bayer_grbg8"), ".png")
    assert difference(decode_compressed(data, "bayer_grbg8; png compressed "), scene()) < 2


def test_a_frame_keeps_the_cameras_own_orientation(tmp_path):
    content = save_photo(tmp_path / "a.jpg", 50, 100, orientation=6).read_bytes()
    assert decode_compressed(content, "jpeg").shape == (50, 100, 3)


@pytest.mark.parametrize(
    ("kept", "format", "cause"),
    [
        (slice(0), "jpeg", "corrupt"),
        (slice(300, None), "jpeg", "corrupt"),
        (slice(-300), "jpeg", "cut short"),
        (slice(None), "16UC1; compressedDepth png", "depth"),
    ],
)
def test_a_bad_compressed_frame_names_its_cause(kept, format, cause):
    with pytest.raises(AnytimeYoloError, match=cause):
        decode_compressed(compress(scene(), ".jpg")[kept], format)
