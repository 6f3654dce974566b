"""The cache keeps to its limit for as long as a process goes on writing."""

import pickle
from unittest import mock

import pytest

from anytime_yolo_ros.runtime import cache as cache_module
from anytime_yolo_ros.runtime.cache import Cache

LIMIT = 20_000
ENTRY = bytes(196)  # With its checksum, a hundredth of the limit.


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(cache_module, "MAX_BYTES", LIMIT)
    return Cache("0" * 64)


def size_of(cache):
    return sum(path.stat().st_size for path in cache.folder.iterdir())


def test_a_long_run_keeps_the_limit_with_few_scans(cache):
    with mock.patch.object(cache_module, "_prune", wraps=cache_module._prune) as prune:
        for key in range(200):
            cache.write("test", key, ENTRY)
            assert size_of(cache) <= LIMIT

    assert size_of(cache) > 0.8 * LIMIT
    assert prune.call_count <= 20


def test_child_processes_keep_the_limit(cache):
    cache.write("test", "parent", ENTRY)
    for key in range(30):
        pickle.loads(pickle.dumps(cache)).write("test", key, ENTRY * 5)
        assert size_of(cache) <= LIMIT
