"""From weights to warm engines: profile this machine once, plan, compile."""

import json
import logging

import cv2
import numpy as np

from anytime_yolo_ros.images import Image, input_shape, resize
from anytime_yolo_ros.photos import bundled_photos
from anytime_yolo_ros.planning.plan import Profile
from anytime_yolo_ros.runtime.backend import Backend
from anytime_yolo_ros.runtime.cache import Cache
from anytime_yolo_ros.runtime.profiling import measure_profile
from anytime_yolo_ros.runtime.repertoire import USUAL_FRAME, Repertoire
from anytime_yolo_ros.runtime.sizes import PlanRequest, plan_sizes

_log = logging.getLogger(__name__)
_STALE_BELOW = 0.7  # A pass this much quicker than profiled means that the profile met a load.


def start_up(backend: Backend, cache: Cache, request: PlanRequest) -> tuple[Repertoire, Profile]:
    shape = input_shape(USUAL_FRAME, request.image_size)
    key = (backend.fingerprint, shape)

    if stored := cache.read("profile", key):
        profile = Profile.from_json(json.loads(stored))
        repertoire = Repertoire(backend, request, plan_sizes(request, profile))
        best = repertoire.options(USUAL_FRAME)[0]
        profiled_ms = sum(map(profile.cost, best.prepared.engine.plan.pieces))
        if 1000 * best.seconds > _STALE_BELOW * profiled_ms:
            repertoire.paces.when_quiet = min(1.0, profiled_ms / (1000 * best.seconds))
            return repertoire, profile
        _log.info("this machine is quicker than when it was profiled")
        del repertoire, best  # Frees their engines before new ones are made.

    _log.info("profiling and compiling for %s, which happens once", backend.name)
    profile = measure_profile(backend, request.info.architecture, shape)
    cache.write("profile", key, json.dumps(profile.to_json()).encode())
    return Repertoire(backend, request, plan_sizes(request, profile)), profile


def sample_frame() -> Image:
    """A bundled photo, as a 640×480 camera would give it."""
    bgr = cv2.imdecode(np.fromfile(bundled_photos()[0], np.uint8), cv2.IMREAD_COLOR)
    assert bgr is not None
    return resize(np.asarray(bgr[..., ::-1], np.uint8), USUAL_FRAME)
