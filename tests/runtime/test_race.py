from radeonchat.base.findings import failure
from radeonchat.runtime.tuning.race import run_race
from radeonchat.worker.protocol import Speed

VULKAN, ROCM, CPU = ("vulkan", True), ("rocm", True), ("cpu", True)


def race(speeds):
    order = []

    def measure(entrant):
        order.append(entrant)
        if isinstance(speeds[entrant], Exception):
            raise speeds[entrant]
        return [Speed(*speed) for speed in speeds[entrant]]

    return run_race(list(speeds), measure, lambda text, fraction: None), order


def test_the_whole_exchange_decides_not_writing_alone():
    result, order = race({VULKAN: [(100, 32)], ROCM: [(900, 28)]})
    assert (result.winner.backend, result.changed) == ("rocm", True)
    assert order == [VULKAN, ROCM, VULKAN, ROCM]


def test_noise_changes_nothing():
    assert not race({VULKAN: [(900, 30)], ROCM: [(900, 31)]})[0].changed
    assert not race({VULKAN: [(900, 30), (900, 30), (900, 36)], ROCM: [(900, 35)]})[0].changed


def test_the_hopeless_and_the_broken_get_one_round():
    result, order = race(
        {VULKAN: [(900, 30)], ROCM: failure("unsupported_gfx", "No kernels."), CPU: [(20, 4)]}
    )
    assert order == [VULKAN, ROCM, CPU, VULKAN]
    assert [run.problem and run.problem.cause for run in result.runs] == [None, "unsupported_gfx", None]
