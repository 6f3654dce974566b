"""Whole commands on small and large inputs: `detect` on a video and a bag, and `evaluate`.

scripts/run python benchmarks/commands.py --video VIDEO --data LABELLED_PHOTOS

The recordings are the video's frames, repeated as often as it takes. The cache is warmed first.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import chain, islice, repeat
from pathlib import Path

from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from anytime_yolo_ros.data.videos import Video, writing_video
from anytime_yolo_ros.tables import format_table

FRAME_COUNTS = (300, 3000)
PHOTO_COUNTS = (100, 1000)
FRAME_RATE = 30
IMAGE = "sensor_msgs/msg/Image"


def images_of(video, count):
    return (frame.image for frame in islice(chain.from_iterable(repeat(video)), count))


def write_video(path, video, count):
    with writing_video(path, next(iter(video)).image.shape[:2], FRAME_RATE) as writer:
        for image in images_of(video, count):
            writer.write(image)


def write_bag(path, video, count):
    store = get_typestore(Stores.ROS2_JAZZY)
    with rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/image", IMAGE, typestore=store)
        for index, image in enumerate(images_of(video, count)):
            stamp_ns, (height, width, _) = index * 10**9 // FRAME_RATE, image.shape
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
            header = store.types["std_msgs/msg/Header"](stamp, "camera")
            message = store.types[IMAGE](header, height, width, "rgb8", 0, 3 * width, image.ravel())
            writer.write(connection, stamp_ns, store.serialize_cdr(message, IMAGE))


def measure(name, count, *words):
    command = [sys.executable, "-m", "anytime_yolo_ros", *map(str, words)]
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            log.seek(0)
            raise SystemExit(log.read())
    return {
        "command": name,
        "frames or photos": f"{count:,}",
        "s": f"{seconds:.1f}",
        "peak MB": f"{usage.ru_maxrss * 1024 / 1e6:.0f}",
    }


def measure_all(video, data, folder):
    for name, write in (("video.mp4", write_video), ("bag", write_bag)):
        for count in FRAME_COUNTS:
            path = folder / f"{count}{name}"
            write(path, video, count)
            if count == FRAME_COUNTS[0]:
                measure("warm-up", count, "detect", path)
            yield measure(f"detect {name}", count, "detect", path)
            yield measure(f"detect {name} --out", count, "detect", path, "--out", folder / "out")
    evaluate = ("evaluate", "--data", data, "--plot", folder / "curve.png", "--limit")
    measure("warm-up", PHOTO_COUNTS[0], *evaluate, PHOTO_COUNTS[0])
    for count in PHOTO_COUNTS:
        yield measure("evaluate", count, *evaluate, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--video", required=True, type=Path)
    parser.add_argument("--data", required=True, help="labelled photos")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(format_table(list(measure_all(Video(arguments.video), arguments.data, Path(folder)))))


if __name__ == "__main__":
    main()
