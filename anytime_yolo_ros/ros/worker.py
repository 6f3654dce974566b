"""The thread that takes each frame from message to message."""

import math
import time
from dataclasses import replace
from functools import partial

from anytime_yolo_ros import AnytimeYoloError, Result
from anytime_yolo_ros.images import Image
from anytime_yolo_ros.ros.frames import Frame, FrameQueue
from anytime_yolo_ros.ros.health import Level, Outcome, Status
from anytime_yolo_ros.ros.inputs import CameraInput
from anytime_yolo_ros.ros.messages import read_image
from anytime_yolo_ros.ros.model import LoadedModel
from anytime_yolo_ros.ros.threads import Background, OnFailure, start_thread
from anytime_yolo_ros.ros.timing import STAMP_PROBLEMS, Reserve

# Unlike no deadline at all, it keeps `detect` from compiling for a new shape.
_AMPLE_MS = 3_600_000.0


class Worker:
    def __init__(
        self,
        model: LoadedModel,
        queue: FrameQueue,
        inputs: dict[str, CameraInput],
        on_failure: OnFailure,
    ) -> None:
        self.busy_since = math.inf  # In time.perf_counter(), for the watchdog.
        self.last_answer = "none yet"
        self._model = model
        self._queue = queue
        self._inputs = inputs
        self._publishing = Reserve()
        self._drawing = Background("drawing", on_failure)
        self._thread = start_thread("worker", self._run, on_failure)

    def close(self) -> None:
        self._queue.close()
        self._thread.join()
        self._drawing.close()

    def _run(self) -> None:
        while frame := self._queue.take():
            self.busy_since = time.perf_counter()
            self._process(frame)
            self.busy_since = math.inf
            del frame  # The next one can then take its memory.

    def _process(self, frame: Frame) -> None:
        health = self._inputs[frame.camera].health
        try:
            image = read_image(frame.message)
        except AnytimeYoloError as error:
            health.skipped += 1
            health.warn(f"skipped a frame: {error}")
            return
        result = self._answer(frame, image)
        # Before anybody can have seen it and ask.
        self.last_answer = f"{frame}, exit {result.exit or 'none'} ({result.reason})"
        result = self._publish(frame, result)
        # The answer is out, so the rest is off the deadline's path.
        if self._wants_partials(frame):
            self._publish_partial(frame, result)
        health.record(Outcome(time.perf_counter(), result.exit, result.latency_ms, result.late))
        if fallback := self._fallback(frame):
            health.warn(fallback)
        self._offer_annotated(frame, image, result)

    def _answer(self, frame: Frame, image: Image) -> Result:
        """A new shape's engine is built first if no deadline would suffer, else on the side."""
        engines, shape = self._model.engines, (image.shape[0], image.shape[1])
        deadlines = [frame.deadline_ms, *(camera.deadline_ms for camera in self._inputs.values())]
        if min(deadlines) < math.inf:
            engines.build_soon(frame.camera, shape)
        elif engines.is_new(shape):
            self.busy_since = math.inf  # A build may take minutes, and is no hang.
            with engines.announcing(shape):
                return self._detect(frame, image, None)
        else:
            engines.note(frame.camera, shape)
        return self._detect(frame, image, min(frame.deadline_ms - self._publishing.ms, _AMPLE_MS))

    def _detect(self, frame: Frame, image: Image, deadline_ms: float | None) -> Result:
        on_exit = partial(self._publish_partial, frame) if self._wants_partials(frame) else None
        return self._model.detector.detect(
            image, deadline_ms, started=frame.timing.started, stop=frame.stop, on_exit=on_exit
        )

    def _wants_partials(self, frame: Frame) -> bool:
        partials = self._model.outputs[frame.camera].partial_detections
        return self._model.detector.mode == "hard" and partials.get_subscription_count() > 0

    def _publish_partial(self, frame: Frame, result: Result) -> None:
        if result.exit and result.exit != frame.last_partial:
            frame.last_partial = result.exit
            message = self._model.writer.write(frame.message.header, result)
            self._model.outputs[frame.camera].partial_detections.publish(message)

    def _publish(self, frame: Frame, result: Result) -> Result:
        """Publish the answer, and return it with a latency that includes doing so."""
        outputs, header = self._model.outputs[frame.camera], frame.message.header
        # An empty message would say "nothing is there", but nothing was looked at.
        if result.exit is not None:
            outputs.detections.publish(self._model.writer.write(header, result))
        now = time.perf_counter()
        latency_ms = (now - frame.timing.started) * 1000
        publishing_ms = latency_ms - result.latency_ms
        result = replace(result, latency_ms=latency_ms, late=latency_ms > frame.deadline_ms)
        outputs.publish_exit(header, self._exit_status(frame, result, now))
        self._publishing.record(publishing_ms)
        return result

    def _exit_status(self, frame: Frame, result: Result, now: float) -> Status:
        values: dict[str, object] = {
            "exit": result.exit or "none",
            "reason": result.reason,
            "mode": self._model.detector.mode,
            "input_size": result.input_size,
            "progress": result.progress,
            "expected_ap50": result.expected_ap50,
            "expected_recall": result.expected_recall,
            "quality_source": self._model.detector.weights.info.quality_source,
            "latency_ms": result.latency_ms,
            "deadline_ms": frame.deadline_ms,
            "late": result.late,
            "age_ms": (now - frame.timing.exposed) * 1000,
            "dropped": self._queue.dropped[frame.camera],
            "backend": self._model.detector.backend,
            "deadline_from": frame.timing.deadline_from,
            "stamp": frame.timing.stamp,
        }
        problems = [
            "stopped before the first exit" if result.exit is None else "",
            "late" if result.late else "",
            self._fallback(frame),
        ]
        message = "; ".join(filter(None, problems))
        return Status(Level.WARN if message else Level.OK, message or result.reason, values)

    def _fallback(self, frame: Frame) -> str:
        if frame.timing.deadline_from == self._model.values["deadline_from"]:
            return ""
        return f"the deadline counts from arrival, because {STAMP_PROBLEMS[frame.timing.stamp]}"

    def _offer_annotated(self, frame: Frame, image: Image, result: Result) -> None:
        outputs = self._model.outputs[frame.camera]
        if outputs.wants_annotated():
            deadline_ms = frame.deadline_ms if frame.deadline_ms < math.inf else None
            names, header = self._model.detector.class_names, frame.message.header
            job = partial(outputs.publish_annotated, header, image, result, names, deadline_ms)
            self._drawing.offer(frame.camera, job)
