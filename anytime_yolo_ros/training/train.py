"""A whole run, from a model and photos to a weights file. `train` and `adopt` both use it."""

import logging
import math
import time
from collections import deque
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from anytime_yolo_ros.data.dataset import Dataset
from anytime_yolo_ros.errors import AnytimeYoloError
from anytime_yolo_ros.evaluation.calibration import calibrate
from anytime_yolo_ros.evaluation.coco import spread_evenly
from anytime_yolo_ros.evaluation.quality import measure_quality, score_exits
from anytime_yolo_ros.images import SIZE_STEP
from anytime_yolo_ros.model.network import AnytimeYolo, save_model
from anytime_yolo_ros.runtime.detector import DEFAULT_MIN_QUALITY
from anytime_yolo_ros.training import curves
from anytime_yolo_ros.training.batches import Batches
from anytime_yolo_ros.training.hardware import Hardware
from anytime_yolo_ros.training.loop import Loop
from anytime_yolo_ros.training.objective import Objective, labelled_objective
from anytime_yolo_ros.training.progress import SCORE_NAMES, ProgressBar, score_line, score_table
from anytime_yolo_ros.training.recipe import Recipe
from anytime_yolo_ros.training.resume import ResumeFile, fingerprint
from anytime_yolo_ros.weights import ModelInfo
from anytime_yolo_ros.wording import counted

logger = logging.getLogger(__name__)

_SAVE_SECONDS = 120
_REPORTS = 10
_REPORT_PHOTOS = 200
_MAX_REPORT_SHARE = 0.1  # Of the run's time.
_MAX_SCORED_SIZES = 7


@dataclass(frozen=True)
class Job:
    """All that decides a run's result."""

    model: AnytimeYolo  # A module whose parameters need no gradient is frozen, statistics too.
    info: ModelInfo  # For the weights file. The run adds the quality, and its own facts to origin.
    data: Dataset  # `train` needs boxes only if the objective does. Exits are scored on `val`.
    recipe: Recipe
    objective: Objective = labelled_objective
    half: bool = True  # Store kernels as float16.


@dataclass(frozen=True)
class RunOptions:
    """Where and how a job runs."""

    out: Path
    restart: bool = False  # Discard an unfinished run rather than resume it.
    cache: bool = False  # Keep the decoded photos in memory.
    workers: int | None = None  # Processes that make batches. None suits the hardware.

    def __post_init__(self) -> None:
        if self.out.suffix != ".safetensors" or self.out.is_dir():
            raise AnytimeYoloError(f"--out must name a .safetensors file, not {self.out}")
        if self.workers is not None and self.workers < 0:
            raise AnytimeYoloError(f"--workers must be 0 or more, not {self.workers}")

    @property
    def folder(self) -> Path:
        """Holds the curves, and what an unfinished run resumes from."""
        return self.out.with_suffix(".run")


def train(job: Job, options: RunOptions, hardware: Hardware) -> None:
    """Run or resume the job, and write `options.out`. Every process of a run calls this."""
    if all(photo.ignored.all() for photo in spread_evenly(job.data.val, _REPORT_PHOTOS)):
        raise AnytimeYoloError("the validation photos have too few boxes to score the exits on")
    resume = ResumeFile(options.folder / "resume.pt", _identity(job))
    # Only the leader's files and first weights count, so machines need not share a disk.
    saved = hardware.ask_leader(lambda: _open_run(resume, options))
    job.model.load_state_dict(hardware.ask_leader(job.model.cpu().state_dict))
    batches = Batches(job.data.train, job.recipe, hardware, options.cache)
    loop = Loop(job.model, job.objective, batches, job.recipe, hardware)
    if saved:
        loop.load_state_dict(saved["loop"])
        logger.info("Resuming the run in %s at %d%%.", options.folder, 100 * loop.position.progress)
    workers = hardware.default_workers() if options.workers is None else options.workers
    if not hardware.leads:
        deque(loop.steps(workers), maxlen=0)
        return
    _Leader(job, loop, resume, saved["rows"] if saved else []).run(workers)
    _write_weights(job, loop, options.out, hardware)
    resume.remove()
    logger.info("Wrote %s. The curves are in %s.", options.out, options.folder)


def _identity(job: Job) -> dict[str, Any]:
    return {
        "photos or labels": fingerprint(job.data.train),
        "class names": job.info.class_names,
        "architecture": job.info.architecture.to_json(),
        **job.info.origin,
        **asdict(job.recipe),
    }


def _open_run(resume: ResumeFile, options: RunOptions) -> dict[str, Any] | None:
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.restart:
        resume.remove()
    saved = resume.load()
    if saved is None and options.out.exists():
        logger.info("This is a new run. When it ends, it replaces %s.", options.out)
    return saved


class _Leader:
    """Does the first process's extra work between the steps."""

    def __init__(self, job: Job, loop: Loop, resume: ResumeFile, rows: list[curves.Row]) -> None:
        self._job = job
        self._loop = loop
        self._resume = resume
        self._rows = rows
        self._folder = resume.path.parent
        self._photos = spread_evenly(job.data.val, _REPORT_PHOTOS)
        self._saved_at = self._rested_at = time.monotonic()

    def run(self, workers: int) -> None:
        reported = int(self._loop.position.progress * _REPORTS)
        with ProgressBar(self._loop.position) as bar:
            for position in self._loop.steps(workers):
                bar.show(position)
                due = int(position.progress * _REPORTS)
                if due > reported and (due == _REPORTS or time.monotonic() >= self._rested_at):
                    reported = due
                    self._report()
                elif time.monotonic() - self._saved_at > _SAVE_SECONDS:
                    self._save()
        if skipped := self._loop.position.skipped:
            logger.warning("Steps left out because their loss was not finite: %d", skipped)

    def _report(self) -> None:
        started = time.monotonic()
        model, position, info = self._loop.average, self._loop.position, self._job.info
        scores = score_exits(model, self._photos, info.input_size, info.architecture.exits)
        score_name = SCORE_NAMES[info.quality_source]
        with ProgressBar.external_write_mode():
            logger.info("Epoch %.1f  %s  %s", position.epoch, score_name, score_line(scores))
        self._rows.append(curves.make_row(position, scores))
        curves.write_csv(self._folder / "curves.csv", self._rows)
        caption = f"{score_name} on {counted(len(self._photos), 'photo')} at {info.input_size} px"
        curves.draw(self._folder / "curves.png", self._rows, caption)
        self._save()
        self._rested_at = started + (time.monotonic() - started) / _MAX_REPORT_SHARE

    def _save(self) -> None:
        self._resume.save({"loop": self._loop.state_dict(), "rows": self._rows})
        self._saved_at = time.monotonic()


def _write_weights(job: Job, loop: Loop, out: Path, hardware: Hardware) -> None:
    info, position = job.info, loop.position
    logger.info("Scoring each exit and input size.")
    sizes = _scored_sizes(job.recipe.smallest_size, info.input_size)
    quality = measure_quality(loop.average, job.data.val, sizes, info.input_size)
    facts = {
        "recipe": {key: value for key, value in asdict(job.recipe).items() if value != math.inf},
        "training_photos": len(job.data.train),
        "steps": position.step,
        "seconds": round(position.seconds),
        "processes": hardware.processes,
    }
    info = replace(info, quality=quality, origin=info.origin | facts)
    info = calibrate(loop.average, info, job.data.train, job.data.val)
    save_model(out, loop.average, info, job.half)
    table = score_table(quality, info.architecture.exits)
    logger.info("%s, in percent:\n%s", SCORE_NAMES[info.quality_source], table)
    if len(info.architecture.exits) > 1 and not _has_usable_early_exit(info):
        logger.warning(
            "No early exit reaches %.0f%% of the best score, so by default a pass at %d px cannot "
            "stop early. Train longer or on more images.",
            *(100 * DEFAULT_MIN_QUALITY, info.input_size),
        )


def _has_usable_early_exit(info: ModelInfo) -> bool:
    scores, needs = info.quality[info.input_size], info.architecture.blocks_for
    floor = DEFAULT_MIN_QUALITY * max(one.ap50 for one in scores.values())
    whole = needs(info.architecture.last_exit)
    return any(one.ap50 > floor and needs(exit) != whole for exit, one in scores.items())


def _scored_sizes(smallest: int, largest: int) -> list[int]:
    sizes = np.linspace(min(smallest, largest), largest, _MAX_SCORED_SIZES)
    return sorted({round(size / SIZE_STEP) * SIZE_STEP for size in sizes.tolist()})
