"""The environment that scripts/setup makes, and how the executables find it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from test_layers import IMPORTS

from anytime_yolo_ros.installation import explain_missing

ROOT = Path(__file__).parents[1]
UPSTREAM_HASHES = {
    "Detection2DArray": "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968",
    "LabelInfo": "RIHS01_3d37df4015cdf660cc851c51897f2acd957e1ca6205ba0a99aebffb9406b0783",
}
in_the_environment = pytest.mark.skipif(
    Path(sys.prefix).parent != ROOT.resolve(), reason="not started through scripts/run"
)


@in_the_environment
def test_run_keeps_the_folder_the_output_and_the_status(tmp_path):
    script = "import os, sys; print(os.getcwd(), sys.prefix, input()); sys.exit(3)"
    done = subprocess.run(
        [ROOT / "scripts" / "run", "python", "-c", script],
        cwd=tmp_path,
        input="typed",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (3, "")
    assert done.stdout == f"{tmp_path} {sys.prefix} typed\n"


@pytest.mark.parametrize("name", UPSTREAM_HASHES)
def test_generated_vision_msgs_are_the_upstream_types(name):
    description = Path(sys.prefix, "share", "vision_msgs", "msg", f"{name}.json")
    if not description.exists():
        pytest.skip("vision_msgs is generated only where ROS 2 comes from wheels")
    own_hash = json.loads(description.read_text())["type_hashes"][0]
    assert own_hash == {
        "type_name": f"vision_msgs/msg/{name}",
        "hash_string": UPSTREAM_HASHES[name],
    }


def requirements_on(system):
    """What setup would install if `system` were all that Python could see."""
    script = ROOT / "scripts" / "support" / "list_requirements.py"
    command = [sys.executable, "-S", script, ROOT / "requirements.txt"]
    paths = dict.fromkeys(["PYTHONPATH", "LD_LIBRARY_PATH"], str(system))
    return subprocess.check_output(command, env=paths, text=True).split("\n")


def test_setup_keeps_a_robots_own_builds(tmp_path):
    for name, version in {"numpy": "1.21.5", "torch": "2.5.0a0+872d972e41.nv24.8"}.items():
        (tmp_path / f"{name}.py").touch()
        (tmp_path / f"{name}.egg-info").write_text(f"Name: {name}\nVersion: {version}\n")
    (tmp_path / "cv2.py").touch()
    requirements = requirements_on(tmp_path)
    assert {"numpy==1.21.5", "torch==2.5.0a0+872d972e41.nv24.8"} <= set(requirements)
    assert not any("opencv" in line for line in requirements)


def test_setup_installs_what_a_bare_machine_lacks(tmp_path):
    (tmp_path / "libcuda.so.1").touch()  # Hides this machine's driver, if it has one.
    assert {"torch==2.13.0", "opencv-python-headless>=4.5.4"} <= set(requirements_on(tmp_path))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("cuda", "torch"), [(12060, "2.10.0"), (13000, "2.13.0")])
def test_setup_picks_a_torch_that_the_driver_can_run(tmp_path, cuda, torch):
    driver = f"int cuDriverGetVersion(int* version) {{ *version = {cuda}; return 0; }}"
    command = ["cc", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1", "-x", "c", "-"]
    subprocess.run(command, input=driver, text=True, check=True)
    assert f"torch=={torch}" in requirements_on(tmp_path)


@pytest.fixture
def start_colcon_build(tmp_path):
    """Runs anytime-yolo as colcon installs it from tmp_path, on a Python with no dependencies."""
    metadata = f"Name: anytime_yolo_ros\nVersion: 0\nProject-URL: Checkout, {tmp_path}\n"
    (tmp_path / "anytime_yolo_ros.egg-info").write_text(metadata)
    executable = tmp_path / "anytime-yolo"
    executable.write_text(
        "from anytime_yolo_ros.cli.entry_points import anytime_yolo\n"
        "raise SystemExit(anytime_yolo())"
    )
    sourced = {
        "PYTHONPATH": str(ROOT),
        "ROS_DISTRO": "jazzy",
        "AMENT_PREFIX_PATH": "/opt/ros/jazzy",
    }
    return lambda *words: subprocess.run(
        [sys.executable, "-S", executable, *words],
        env=os.environ | sourced,
        capture_output=True,
        text=True,
    )


def test_a_colcon_build_without_setup_says_to_run_it(start_colcon_build, tmp_path):
    done = start_colcon_build("detect", "photo.jpg")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert line.endswith(f"is missing; install it with: {tmp_path}/scripts/setup")


def test_a_colcon_build_hands_over_to_the_environment(start_colcon_build, tmp_path):
    environment = tmp_path / ".venv-jazzy"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    # The environment is empty, so its Python names itself in the advice.
    advice = start_colcon_build("detect", "photo.jpg").stderr
    assert f"install it with: {environment}/bin/python -m pip install " in advice


@pytest.mark.parametrize(
    ("module", "prefix", "advice"),
    [
        ("cv2", "", "-m pip install opencv-python-headless"),
        ("cuda.bindings", "", "depends on the version of CUDA"),
        ("tensorrt", "", "depends on the version of CUDA"),
        ("rclpy", "", "source ROS 2 first"),
        ("vision_msgs.msg", "/opt/ros/jazzy", "sudo apt install ros-jazzy-vision-msgs"),
    ],
)
def test_a_missing_module_comes_with_its_remedy(module, prefix, advice, monkeypatch):
    monkeypatch.setenv("ROS_DISTRO", "jazzy")
    monkeypatch.setenv("AMENT_PREFIX_PATH", prefix)
    assert advice in explain_missing(ModuleNotFoundError(name=module))


def test_an_unknown_module_is_never_offered_for_install():
    with pytest.raises(ModuleNotFoundError):
        explain_missing(ModuleNotFoundError(name="misspelt"))


def test_every_third_party_import_is_a_requirement():
    imports = {name.partition(".")[0] for names in IMPORTS.values() for name in names}
    third_party = imports - sys.stdlib_module_names - {"anytime_yolo_ros"}
    declared = "".join((ROOT / name).read_text() for name in ("requirements.txt", "setup.py"))
    manifest = (ROOT / "package.xml").read_text()
    # Two are extras, one for each version of CUDA. Triton is optional, and comes with torch.
    for module in third_party - {"cuda", "tensorrt", "triton"}:
        if f">{module}<" not in manifest:
            remedy = explain_missing(ModuleNotFoundError(name=module))
            assert " pip install " in remedy and remedy.split()[-1] in declared, module
