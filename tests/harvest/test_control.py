import sys
import threading
from itertools import count

from stook_harvesters.control import Control
from tests.harvest.tools import search


def sleep_with_a_signal_at(step):
    """A signal's handler runs on the sleeping thread itself, between any two of its steps."""
    control, steps = Control(), count()

    def trace(frame, event, argument):
        if next(steps) == step:
            control.stop()
        return trace

    sys.settrace(trace)
    control.sleep(0.001)


def test_a_signal_at_any_point_of_a_sleep_does_not_hang():
    for step in range(60):
        sleeper = threading.Thread(target=sleep_with_a_signal_at, args=(step,), daemon=True)
        sleeper.start()
        sleeper.join(10)
        assert not sleeper.is_alive(), step


def test_an_interruption_ends_every_sleep():
    control = Control()
    sleepers = [threading.Thread(target=control.sleep, args=(60,), daemon=True) for _ in range(3)]
    for sleeper in sleepers:
        sleeper.start()
    control.pause()
    for sleeper in sleepers:
        sleeper.join(10)
        assert not sleeper.is_alive()


def test_harvests_leave_no_lock_files(seeder, sandbox):
    seeder(search() | {"id": "one of very many"})
    assert not list(seeder.folder.glob(".work/harvest-*"))
