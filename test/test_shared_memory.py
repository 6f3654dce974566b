import os
import subprocess
import sys
from pathlib import Path

import pytest

from anytime_yolo_ros.installation import CONFIG_FOLDER
from anytime_yolo_ros.ros.shared_memory import profile_variables

LARGEST_SEGMENT = """
import os, rclpy
rclpy.init()
node = rclpy.create_node("segments")
mapped = [line.split()[-1] for line in open("/proc/self/maps") if "/dev/shm/fast" in line]
print(max(os.path.getsize(path) for path in mapped if os.path.exists(path)))
"""


@pytest.mark.parametrize("ending", [".xml", "_localhost.xml"])
@pytest.mark.parametrize(("name", "least"), [("shm", 64 * 2**20), ("node", 3840 * 2160 * 3)])
def test_fast_dds_takes_the_profile(name, ending, least):
    profile = f"fastdds_{name}{ending}"
    confined = pytest.importorskip("node_support", reason="needs ROS 2").THIS_MACHINE_ONLY
    environment = {k: v for k, v in os.environ.items() if not k.endswith("_PROFILES_FILE")}
    variables = dict.fromkeys(profile_variables(environment), str(CONFIG_FOLDER / profile))
    if not variables:
        pytest.skip("/dev/shm has no room for the segment")
    output = subprocess.check_output(
        [sys.executable, "-c", LARGEST_SEGMENT], env=environment | confined | variables
    )
    assert int(output) >= least


@pytest.mark.parametrize(("distro", "prefix"), [("jazzy", "FASTRTPS"), ("kilted", "FASTDDS")])
def test_each_distribution_gets_the_variable_that_it_reads(distro, prefix, tmp_path):
    variables = profile_variables({"ROS_DISTRO": distro}, segments=tmp_path)
    assert list(variables) == [f"{prefix}_DEFAULT_PROFILES_FILE"]


@pytest.mark.parametrize(
    ("environment", "adds_udp"),
    [
        ({}, True),
        ({"ROS_LOCALHOST_ONLY": "1"}, False),
        ({"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}, False),
    ],
)
def test_the_profile_never_opens_a_confined_node_to_the_network(environment, adds_udp, tmp_path):
    (profile,) = profile_variables(environment, segments=tmp_path).values()
    assert ("UDPv4" in Path(profile).read_text()) == adds_udp


def test_the_users_own_profile_is_left_alone(tmp_path, monkeypatch):
    assert profile_variables({"FASTRTPS_DEFAULT_PROFILES_FILE": "mine.xml"}, tmp_path) == {}
    monkeypatch.chdir(tmp_path)
    Path("DEFAULT_FASTDDS_PROFILES.xml").touch()
    assert profile_variables({}, tmp_path) == {}


def test_no_profile_where_shared_memory_has_no_room():
    assert profile_variables({}, segments=Path("/proc")) == {}
