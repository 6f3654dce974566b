"""Plans and profiles through JSON, and what is said about a file that is wrong."""

import json

import pytest

from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.planning.plan import Chunk, Plan, Profile
from anytime_yolo_ros.planning.saved import load_plans, save_plans
from anytime_yolo_ros.variants import gelan

ARCHITECTURE = gelan("gelan-t-transposed")
CHUNKS = (Chunk((0, 1, 2), None), Chunk((3, 4, 5), (3, 4, 5)), Chunk((7,), (3, 7, 5)))
PLANS = {size: Plan(size, "soft", CHUNKS) for size in (160, 320)}


@pytest.fixture
def path(tmp_path):
    save_plans(tmp_path / "plan.json", "abc", PLANS)
    return tmp_path / "plan.json"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plans_come_back_as_an_editor_saves_them(path, encoding):
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert load_plans(path, ARCHITECTURE, "abc") == PLANS


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (["format_version"], 2, "format version is 2"),
        (["weights_sha256"], "def", "other weights"),
        (["plans"], [], "holds no plan"),
        (["plans", 0], {}, "lacks 'input_size'"),
        (["plans", 0, "input_size"], 320, "two plans for size 320"),
        (["plans", 0, "input_size"], 100, "multiple of 32"),
        (["plans", 0, "mode"], "hard", "mixes soft and hard"),
        (["plans", 0, "mode"], "firm", "soft or hard"),
        (["plans", 0, "chunks"], [], "reaches no exit"),
        (["plans", 0, "chunks", 2, "blocks"], [], "chunk 3: it has no blocks"),
        (["plans", 0, "chunks", 2, "blocks"], [7, 22], "names block 22"),
        (["plans", 0, "chunks", 2, "blocks"], [7.0], "names block 7.0"),
        (["plans", 0, "chunks", 2, "blocks"], [7, 5], "block 5 a second time"),
        (["plans", 0, "chunks", 2, "blocks"], [7, 9], "before its input, block 6"),
        (["plans", 0, "chunks", 2, "blocks"], [7, 8], "block 8, which no exit needs"),
        (["plans", 0, "chunks", 2, "exit"], "2-7-5", "block 2, which has no head"),
        (["plans", 0, "chunks", 2, "exit"], "8-7-5", "block 8 before it has run"),
        (["plans", 0, "chunks", 2, "exit"], "3-4-7", "one head per scale"),
        (["plans", 0, "chunks", 2, "exit"], None, "behind the earlier exit 3-4-5"),
        (["plans", 0, "chunks", 2, "exit"], "last", "damaged"),
    ],
)
def test_a_wrong_plan_is_refused_with_its_cause(path, place, value, message):
    parent = document = json.loads(path.read_text())
    for key in place[:-1]:
        parent = parent[key]
    parent[place[-1]] = value
    path.write_text(json.dumps(document))
    with pytest.raises(AnytimeYoloError, match=message):
        load_plans(path, ARCHITECTURE, "abc")


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format_ver', b"\xff\xd8\xff", b" " * 2**20])
def test_another_kind_of_file_is_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(AnytimeYoloError, match="a plan file"):
        load_plans(path, ARCHITECTURE, "abc")


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(AnytimeYoloError, match="there is no plan file"):
        load_plans(tmp_path / "none.json", ARCHITECTURE, "abc")


def test_a_profile_comes_back_and_a_damaged_one_is_refused():
    profile = Profile({0: 0.5, 1: 1.25}, {1: 0.1}, border=0.05)
    fields = json.loads(json.dumps(profile.to_json()))
    assert Profile.from_json(fields) == profile
    for damage in ({"border": float("nan")}, {"border": -1}, {"heads": []}, {"blocks": {"a": 1}}):
        with pytest.raises(AnytimeYoloError, match="damaged"):
            Profile.from_json({**fields, **damage})
