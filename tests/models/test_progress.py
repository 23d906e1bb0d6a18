from types import SimpleNamespace

import pytest

from termchat.core.errors import StoppedError
from termchat.models import progress
from termchat.models.progress import ProgressReporter, PullProgress


@pytest.mark.parametrize(
    ("done", "speed", "text"),
    [
        (0, 0, "0 B of 3.0 GB"),
        (2.9e9, 10e6, "2.9 GB of 3.0 GB · 10 MB/s · 10 s left"),
        (0.6e9, 10e6, "600 MB of 3.0 GB · 10 MB/s · 4 min left"),
        (0.6e9, 0.5e6, "600 MB of 3.0 GB · 500 kB/s · 1 h 20 min left"),
        (3e9, 10e6, "3.0 GB of 3.0 GB"),
    ],
)
def test_progress_tells_bytes_speed_and_time_left(done, speed, text):
    assert PullProgress("downloading", "m", done, 3e9, speed).describe() == text


def test_reports_are_paced_and_a_resumed_part_does_not_count_as_speed(monkeypatch):
    clock, reports = SimpleNamespace(now=0), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    reporter = ProgressReporter("m", reports.append, lambda: False)
    reporter.expect(9000)
    reporter.update("verifying", 0)
    for step in range(1001):
        clock.now = step / 1000
        reporter.update("downloading", 8000 + step)
    assert len(reports) < 15
    assert (reports[-1].fraction, reports[-1].speed) == (1, pytest.approx(1000))


def test_a_pause_can_be_stopped():
    with pytest.raises(StoppedError):
        ProgressReporter("m", lambda _: None, lambda: True).pause("retrying", "why", 10**6)
