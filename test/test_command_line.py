"""What every command shares."""

import json
import subprocess
import sys

import pytest

from anytime_yolo_ros.cli.main import main


@pytest.mark.parametrize(
    ("words", "cause"),
    [([], "command"), (["bench", "--frames", "many"], "'many'"), (["build", "--fast"], "--fast")],
)
def test_a_mistyped_command_gives_one_line(words, cause, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words)

    [line] = capsys.readouterr().err.splitlines()
    assert cause in line


def test_bench_says_what_it_measures_and_keeps_its_json_clean():
    words = ["bench", "--json", "--frames=1", "--backend=torch", "--image-size=32", "--threads=1"]
    command = [sys.executable, "-m", "anytime_yolo_ros", *words]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert list(json.loads(done.stdout)["modes"]) == ["soft", "hard"]
    assert "Timing interrupts in hard mode." in done.stderr
