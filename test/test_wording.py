"""Counts in messages."""

import pytest

from anytime_yolo_ros.wording import counted


@pytest.mark.parametrize(
    ("count", "noun", "text"),
    [
        (0, "photo", "0 photos"),
        (1, "class", "1 class"),
        (2, "class", "2 classes"),
        (1_200_000, "photo", "1,200,000 photos"),
        (1.0, "minute", "1 minute"),
        (1.5, "minute", "1.5 minutes"),
    ],
)
def test_a_noun_agrees_with_its_count(count, noun, text):
    assert counted(count, noun) == text
