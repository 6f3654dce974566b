"""The training loop: that it learns, and what it must never do to a model."""

import copy
import random
from dataclasses import replace
from functools import partial

import pytest
import torch
from training_support import CPU, assert_same, make_job, make_loop, write_export

from anytime_yolo_ros import AnytimeYoloError
from anytime_yolo_ros.data.formats import load_dataset
from anytime_yolo_ros.evaluation.quality import score_exits
from anytime_yolo_ros.training.assignment import assign
from anytime_yolo_ros.training.dense_gradients import dense_gradients
from anytime_yolo_ros.training.depthwise import quick_depthwise
from anytime_yolo_ros.training.objective import labelled_objective
from anytime_yolo_ros.training.predictions import Grid, Predictions
from anytime_yolo_ros.training.recipe import Augmentation
from anytime_yolo_ros.variants import gelan


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return load_dataset(write_export(tmp_path_factory.mktemp("export")))


def finish(loop, workers=0):
    return [copy.copy(position) for position in loop.steps(workers)]


def floats(model):
    return {name: one.clone() for name, one in model.state_dict().items() if one.ndim}


@pytest.mark.parametrize(
    ("network", "settings"),
    [
        (("gelan-t", 15, "light"), {"optimizer": "muon", "exits": "joint"}),
        (("gelan-t-transposed", 9, "paper"), {"optimizer": "adamw", "exits": "joint"}),
        (("gelan-m", 3, "paper"), {"optimizer": "sgd", "warmup_momentum": 0.8}),
        (("gelan-m-transposed", 9, "light"), {"optimizer": "sgd", "exits": "joint"}),
    ],
)
def test_each_architecture_trains_every_block_and_head(data, network, settings):
    job = make_job(data, gelan(*network), weight_decay=0, **settings)
    before, loop = copy.deepcopy(job.model), make_loop(job)
    last = finish(loop)[-1]
    assert (last.step, last.skipped, last.progress) == (3, 0, 1)
    for part in ("blocks", "heads"):
        pairs = zip(*(getattr(one, part).children() for one in (before, loop.average)), strict=True)
        for old, new in pairs:
            same = list(map(torch.equal, old.parameters(), new.parameters()))
            assert not same or not all(same)


@pytest.mark.parametrize("boxes", [[], [[8.0, 8, 40, 56, 0, 1]]])
def test_the_joint_loss_is_the_mean_of_the_sampled_ones(data, boxes):
    job, images = make_job(data, gelan(sub_exits=9)), torch.rand(2, 3, 64, 64)
    objective = partial(labelled_objective, job.model, images, torch.tensor(boxes).reshape(-1, 6))
    step_for_each_exit = {random.Random(step).choice(range(2)): step for step in range(20)}
    sampled = [objective(job.recipe, step) for step in step_for_each_exit.values()]

    joint = objective(replace(job.recipe, exits="joint"), 0)
    torch.testing.assert_close(joint, torch.stack(sampled).mean(0))


def test_every_exit_overfits_a_few_photos(data):
    still = Augmentation(mosaic=0, scale=0, translate=0, flip=0, hue=0, saturation=0, value=0)
    settings = {"batch_size": 3, "learning_rate": 0.01, "exits": "joint", "augmentation": still}
    job = make_job(data, gelan(sub_exits=9), epochs=50, **settings)
    loop, exits = make_loop(job), job.info.architecture.exits
    assert max(one.ap50 for one in score_exits(loop.average, data.val, 64, exits).values()) < 0.3
    finish(loop)
    assert min(one.ap50 for one in score_exits(loop.average, data.val, 64, exits).values()) > 0.9


@pytest.mark.parametrize(("exits", "head_count"), [("sampled", 6), ("joint", 9)])
def test_a_step_trains_the_last_exit_and_one_or_all_others(data, exits, head_count):
    job = make_job(data, gelan(sub_exits=9), exits=exits)
    labels = torch.tensor([[8.0, 8, 40, 56, 0, 0]])
    labelled_objective(job.model, torch.rand(2, 3, 64, 64), labels, job.recipe, 0).sum().backward()
    heads = job.model.heads.items()
    trained = {int(at) for at, head in heads if head.classes.weight.grad is not None}
    assert len(trained) == head_count and trained >= set(job.info.architecture.last_exit)


@pytest.mark.parametrize(("side", "finest"), [(3, 8), (50, 8), (100, 16), (250, 32)])
def test_an_object_gets_cells_and_a_large_one_only_coarse_ones(side, finest):
    grid = Grid.over(torch.empty(1, 3, 256, 256))
    # The finer the stride, the more confident, so a fine stride wins whatever it may take.
    class_logits = -2 * grid.strides[None]
    box_logits = torch.zeros(1, len(grid.strides), 4, 16)
    labels = torch.tensor([[0.0, 0, side, side, 0, 0]])
    targets = assign(Predictions(class_logits, box_logits), labels, grid, max_cells=7)
    assert grid.strides[targets.cells].min() == finest


def test_frozen_modules_keep_their_weights_and_statistics_with_no_labels(data):
    blank = [replace(one, ignored=~one.ignored) for one in data.train]
    job = make_job(replace(data, train=blank))
    job.model.eval().blocks.requires_grad_(False)
    trunk, heads, loop = floats(job.model.blocks), floats(job.model.heads), make_loop(job)
    assert finish(loop)[-1].skipped == 0
    for model in (job.model, loop.average):
        assert_same(floats(model.blocks), trunk)
        for name in ("2.classes.bias", "2.tower.0.bn.running_mean"):
            assert not torch.equal(floats(model.heads)[name], heads[name])


def nan_images(model, images, *rest):
    return labelled_objective(model, images * torch.nan, *rest)


def infinite_loss(*arguments):
    return labelled_objective(*arguments) + torch.inf  # Its gradients are finite.


def overflowing_statistics(model, *rest):
    model.blocks[0].bn.running_var.fill_(torch.inf)
    return labelled_objective(model, *rest)


@pytest.mark.parametrize("fault", [nan_images, infinite_loss, overflowing_statistics])
def test_a_step_that_is_not_finite_changes_nothing(data, fault):
    def objective(*arguments):
        return (fault if arguments[-1] == 1 else labelled_objective)(*arguments)

    job = make_job(data, objective=objective)
    loop = make_loop(job)

    def state():
        moments = [one["state"] for one in loop.state_dict()["optimization"]["optimizers"]]
        return floats(job.model), floats(loop.average), copy.deepcopy(moments), loop.position.losses

    first, faulty, last = (state() for _ in loop.steps())
    assert_same(faulty, first)
    assert loop.position.skipped == 1
    assert last[-1] != first[-1]


@pytest.mark.parametrize("epochs", [2, 1000])
def test_a_run_that_stays_broken_stops(data, epochs):
    loop = make_loop(make_job(data, objective=nan_images, epochs=epochs))
    with pytest.raises(AnytimeYoloError, match="not finite"):
        finish(loop)
    assert loop.position.step <= 20


def test_the_seed_decides_the_result_and_workers_do_not(data):
    loops = [make_loop(make_job(data, seed=seed, image_size=160)) for seed in (0, 0, 1)]
    for loop, workers in zip(loops, (0, 2, 0), strict=True):
        finish(loop, workers)
    first, same, other = (floats(loop.average) for loop in loops)
    assert_same(same, first)
    assert not torch.equal(other["blocks.0.conv.weight"], first["blocks.0.conv.weight"])


def test_a_time_budget_ends_the_schedule(data):
    *earlier, last = finish(make_loop(make_job(data, epochs=10**9, hours=0.5 / 3600)))
    assert last.progress == 1 and last.seconds >= 0.5
    assert all(one.progress == pytest.approx(one.seconds / 0.5) for one in earlier)


def test_the_papers_warmup_starts_biases_fast_and_momentum_low(data):
    warmup = {"warmup": 0.5, "warmup_momentum": 0.5, "warmup_bias_rate": 0.1}
    loop = make_loop(make_job(data, optimizer="sgd", learning_rate=0.01, **warmup))
    (kernels, _, biases), _, (last_kernels, _, last_biases) = (
        loop.state_dict()["optimization"]["optimizers"][0]["param_groups"] for _ in loop.steps()
    )
    assert kernels["lr"] < 0.001 and biases["lr"] > 0.09 and kernels["momentum"] < 0.55
    assert last_biases["lr"] == last_kernels["lr"] and last_kernels["momentum"] == 0.9


def test_bfloat16_gives_nearly_the_same_loss(data):
    hardware = [replace(CPU, fast_dtype=dtype) for dtype in (torch.float32, torch.bfloat16)]
    loops = [make_loop(make_job(data), one) for one in hardware]
    exact, mixed = (sum(next(loop.steps()).losses) for loop in loops)
    assert mixed != exact and mixed == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(1, 4, 2, 2), (3, 4, 7, 10)])
def test_the_depthwise_gradients_are_autograds(shape, layout):
    torch.manual_seed(0)
    conv = torch.nn.Conv2d(4, 4, 5, padding=2, groups=4, bias=False).to(memory_format=layout)
    x = torch.randn(shape).contiguous(memory_format=layout).requires_grad_()
    upstream = torch.randn(shape).contiguous(memory_format=layout)

    def run():
        y = conv(x)
        return y.grad_fn.name(), (y, *torch.autograd.grad(y, (x, conv.weight), upstream))

    with quick_depthwise(conv):
        quick_name, quick = run()
    plain_name, plain = run()
    assert "Depthwise" in quick_name and "Depthwise" not in plain_name
    torch.testing.assert_close(quick, plain, rtol=1e-4, atol=1e-4)


def test_dense_gradients_change_the_layout_and_no_value(data):
    model = make_job(data).model.to(memory_format=torch.channels_last)
    images, branch = torch.rand(2, 3, 64, 64), model.blocks[5].branches[1]

    def run():
        outputs, layouts = [], []
        with branch.register_forward_hook(lambda *call: outputs.append(call[-1])):
            loss = model(images, (5,))[5][0].square().sum()
        outputs[0].grad_fn.register_prehook(lambda given: layouts.append(given[0].stride()))
        return torch.autograd.grad(loss, list(model.blocks.parameters())), *layouts, outputs[0]

    with dense_gradients(model):
        quick, quick_layout, output = run()
    plain, plain_layout, _ = run()
    assert quick_layout == output.stride() != plain_layout
    torch.testing.assert_close(quick, plain, rtol=1e-3, atol=1e-3)
