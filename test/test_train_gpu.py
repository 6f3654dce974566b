"""Training on a GPU."""

import copy

import pytest
import torch
from training_support import make_job, make_loop, write_export

from anytime_yolo_ros.data.formats import load_dataset
from anytime_yolo_ros.evaluation.quality import score_exits
from anytime_yolo_ros.model.network import AnytimeYolo
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.recipe import Augmentation
from anytime_yolo_ros.training.replay import replayed_passes
from anytime_yolo_ros.variants import gelan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch cannot use a GPU")


def step(model, images, sub_exits):
    model.zero_grad()
    heads = model(images, sub_exits).values()
    sum(logits.square().mean() for maps in heads for logits in maps).backward()
    gradients = {name: one.grad for name, one in model.named_parameters() if one.grad is not None}
    return gradients, dict(model.named_buffers())


def test_replayed_steps_give_the_plain_gradients_and_statistics():
    torch.manual_seed(0)
    plain = AnytimeYolo(gelan(), 2).to("cuda", torch.float64, memory_format=torch.channels_last)
    replayed, exits = copy.deepcopy(plain), plain.architecture.exits
    with replayed_passes(replayed):
        for turn in range(12):
            if turn == 6:
                plain.eval(), replayed.eval()
            size, exit = (64, exits[0]) if turn % 2 else (96, exits[1])
            images = torch.rand(4, 3, size, size, device="cuda", dtype=torch.float64)
            torch.testing.assert_close(step(replayed, images, exit), step(plain, images, exit))
        assert all(replayed.forward._recordings.values())


def test_every_exit_overfits_a_few_photos_on_a_gpu(tmp_path):
    data = load_dataset(write_export(tmp_path))
    still = Augmentation(mosaic=0, scale=0, translate=0, flip=0, hue=0, saturation=0, value=0)
    settings = {"batch_size": 3, "learning_rate": 0.01, "exits": "joint", "augmentation": still}
    job = make_job(data, gelan(sub_exits=9), epochs=200, **settings)
    loop = make_loop(job, Hardware(torch.device("cuda"), torch.bfloat16))
    assert [position.skipped for position in loop.steps(workers=2)][-1] == 0
    scores = score_exits(loop.average, data.val, 64, job.info.architecture.exits)
    assert min(one.ap50 for one in scores.values()) > 0.9
