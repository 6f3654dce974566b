"""The managed node. Configuring loads the model; only an active node takes frames."""

import gc
import logging
from collections.abc import Callable

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger

from anytime_yolo_ros.ros.logs import describe_failure
from anytime_yolo_ros.ros.model import LoadedModel
from anytime_yolo_ros.ros.pipeline import Pipeline
from anytime_yolo_ros.ros.settings import Settings
from anytime_yolo_ros.ros.threads import OnFailure

_log = logging.getLogger(__name__)


class DetectorNode(LifecycleNode):
    def __init__(self, on_failure: OnFailure) -> None:
        super().__init__("detector")
        self.model: LoadedModel | None = None
        self.pipeline: Pipeline | None = None
        self.loading = False
        self.failure: Exception | None = None  # Why the last transition failed, if it did.
        self._on_failure = on_failure
        self._survive_invalid_transitions()

    def start(self) -> None:
        """Declare the parameters and, unless told otherwise, configure and activate."""
        self._settings = Settings(self)
        if self._settings.read()["autostart"]:
            for transition in (self.trigger_configure, self.trigger_activate):
                transition()
                if self.failure:
                    raise self.failure

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._load)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._listen)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._stop_listening)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self.unload)

    on_shutdown = on_cleanup

    def unload(self) -> None:
        self._stop_listening()
        model, self.model = self.model, None
        if model:
            self._settings.on_change = None
            self.destroy_service(self._interrupt_service)
            model.close()
            gc.unfreeze()

    def destroy_node(self) -> None:
        super().destroy_node()
        # rclpy leaves this to the garbage collector. Until then the node stays in the graph.
        self._state_machine.destroy_when_not_in_use()

    def _attempt(self, step: Callable[[], None]) -> TransitionCallbackReturn:
        """rclpy would swallow an exception without a word."""
        self.failure = None
        try:
            step()
        except Exception as error:
            self.failure = error
            _log.error(describe_failure(error))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load(self) -> None:
        self.loading = True
        try:
            self.model = LoadedModel(self, self._settings.read(), self._on_failure)
        finally:
            self.loading = False
        self._settings.on_change = self.model.change
        # A full collection that walked all that is loaded would cost a frame its deadline.
        gc.collect()
        gc.freeze()
        self._interrupt_service = self.create_service(Trigger, "~/interrupt", self._interrupt)

    def _listen(self) -> None:
        assert self.model
        self.pipeline = Pipeline(self, self.model, self._on_failure)
        topics = (camera.subscription.topic for camera in self.pipeline.inputs.values())
        _log.info("listening to %s", ", ".join(topics))

    def _stop_listening(self) -> None:
        if self.pipeline:
            self.pipeline.close()
            self.pipeline = None

    def _interrupt(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if not self.pipeline:
            response.message = "the node is not active"
        elif frames := self.pipeline.queue.interrupt():
            if self.model and self.model.detector.mode == "hard":
                # The answer takes less than this, if the executor leaves the GIL to the worker.
                self.pipeline.queue.wait_while_in_flight(frames[0], timeout_s=0.002)
            response.success, response.message = True, f"reached {', '.join(map(str, frames))}"
        else:
            last_answer = self.pipeline.worker.last_answer
            response.message = f"no frame is in flight; last answer: {last_answer}"
        return response

    def _survive_invalid_transitions(self) -> None:
        """Asked for a transition that its state does not have, rclpy raises out of the executor."""
        (service,) = (service for service in self.services if service.srv_type is ChangeState)
        change_state = service.callback

        def guarded(
            request: ChangeState.Request, response: ChangeState.Response
        ) -> ChangeState.Response:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                _log.warning("refused a lifecycle transition: %s", error)
                return response

        service.callback = guarded
