"""Choosing the Fast DDS profile that lets whole camera frames through shared memory."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from anytime_yolo_ros.installation import CONFIG_FOLDER

_VARIABLE, _OLD_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
_USER_VARIABLES = (_VARIABLE, _OLD_VARIABLE, "FASTDDS_BUILTIN_TRANSPORTS")
_USER_FILES = ("DEFAULT_FASTDDS_PROFILES.xml", "DEFAULT_FASTRTPS_PROFILES.xml")
# A camera's process takes 64 MB, which is all that a Docker container has by default.
_ROOM_NEEDED = 256 * 2**20


def profile_variables(
    environment: Mapping[str, str], segments: Path = Path("/dev/shm")
) -> dict[str, str]:
    """What to add to our nodes' environment. Nothing if the user has set up Fast DDS."""
    if any(map(environment.get, _USER_VARIABLES)) or any(Path(f).exists() for f in _USER_FILES):
        return {}
    if not segments.is_dir() or shutil.disk_usage(segments).free < _ROOM_NEEDED:
        return {}
    confined = (
        environment.get("ROS_LOCALHOST_ONLY") == "1"
        or environment.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    )
    profile = CONFIG_FOLDER / ("fastdds_node_localhost.xml" if confined else "fastdds_node.xml")
    # Fast DDS 3 renamed the variable. Given both, it loads the file twice and logs errors.
    has_fast_dds_2 = environment.get("ROS_DISTRO") in ("humble", "iron", "jazzy")
    return {_OLD_VARIABLE if has_fast_dds_2 else _VARIABLE: str(profile)}
