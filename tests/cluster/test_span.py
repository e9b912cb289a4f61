import time
from types import SimpleNamespace

import pytest
from PIL import Image

from llc_dask.cluster.span import Chains, Stopwatch
from llc_dask.errors import UserError


def test_the_span_is_the_longest_chain_of_a_clients_own_tasks():
    needs = {"a": "", "b": "a", "c": "a", "d": "bc", "theirs": "d"}
    seconds = {"a": 1, "b": 5, "c": 2, "d": 1, "theirs": 100}
    tasks = {
        key: SimpleNamespace(dependencies=[SimpleNamespace(key=one) for one in inputs])
        for key, inputs in needs.items()
    }
    chains, scheduler = Chains("ours"), SimpleNamespace(tasks=tasks, handlers={}, plugins={})
    chains.start(scheduler)
    chains.update_graph(scheduler, client="ours", tasks=list("abcd"))
    chains.update_graph(scheduler, client="another", tasks=["theirs"])
    for key, time_taken in seconds.items():
        times = [
            {"action": action, "start": 7, "stop": 7 + time_taken}
            for action in ("transfer", "compute")
        ]
        chains.transition(key, "processing", "memory", startstops=times)
    assert chains.end_wave() == (9, 7)
    assert chains.end_wave() == (0, 0)
    chains.remove_client(scheduler, "ours")
    assert not scheduler.handlers


def test_a_real_scheduler_tells_its_tasks_times(client):
    def nap(*earlier):
        started = time.perf_counter()
        time.sleep(0.1)
        return time.perf_counter() - started

    stopwatch = Stopwatch(client, lambda call: call())
    stopwatch.follow_tasks()
    with stopwatch.waiting():
        side_by_side = [client.submit(nap, number, pure=False) for number in range(6)]
        naps = client.gather([*side_by_side, client.submit(nap, *side_by_side)])
    stopwatch.stop_following()
    work, span = stopwatch.read()
    assert work - span == pytest.approx(sum(naps[:-1]) - max(naps[:-1]), rel=0.3)


def test_nothing_of_ours_stays_on_the_scheduler_after_a_run_or_a_failure(client, run, images):
    def ours(dask_scheduler):
        names = [*dask_scheduler.plugins, *dask_scheduler.handlers]
        return [name for name in names if "llc" in name]

    assert run(images).timing.work > 0
    assert not client.run_on_scheduler(ours)
    for shade, path in enumerate(images.glob("*/*.png")):
        Image.new("L", (30, 30), shade).save(path)
    with pytest.raises(UserError, match="blank"):
        run(images)
    assert not client.run_on_scheduler(ours)
