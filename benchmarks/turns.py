"""One contestant's turn. Peers' environments run this too, so it needs no package."""

import time

LONG_CALL = 1.0  # seconds; beside a call this long, cold cores and caches cost nothing
_GLANCE, _MOST_GLANCES = 0.02, 250


def take_turn(run, seconds):
    """Warm up for `seconds`, time calls for as long again, and leave the cores idle.

    The warm-up is the contestant's own work, so it wakes the cores, caches and thread pool that the
    timed calls will use. With `seconds` of 0 there is exactly one call. Returns the time of each
    timed call, and the last answer.
    """
    times, answer = _calls(run, seconds)
    if seconds and times[-1] < LONG_CALL:
        times, answer = _calls(run, seconds)
    wait_until_idle()
    return times, answer


def wait_until_idle():
    """A pool's threads spin after their work, and would take a core from the next contestant."""
    for _ in range(_MOST_GLANCES):
        used = time.process_time()
        time.sleep(_GLANCE)
        if time.process_time() - used < _GLANCE / 4:
            return
    raise RuntimeError("threads are still busy long after the call that started them")


def _calls(run, seconds):
    times = []
    while not times or sum(times) < seconds:
        answer = None  # frees the last one outside the timing, and before the next is allocated
        start = time.perf_counter()
        answer = run()
        times.append(time.perf_counter() - start)
    return times, answer
