import pytest

from radeonchat.base import folders
from radeonchat.base.findings import failure
from radeonchat.base.load_options import LoadOptions
from radeonchat.models import read_model
from radeonchat.runtime import Race, race_table
from radeonchat.runtime.learned.records import TuningRecords, Winner
from radeonchat.runtime.learned.winners import Outlook, store_winner, with_winner
from radeonchat.runtime.tuning.race import Entrant, Racecourse, Sample

VULKAN, ROCM, CPU = (Entrant(backend, True) for backend in ("vulkan", "rocm", "cpu"))
NO_MTP = Entrant("vulkan", True, "no MTP", LoadOptions(mtp=False))
BATCH = Entrant("vulkan", True, "micro-batch 1,024", LoadOptions(micro_batch=1024))
BOTH = Entrant("vulkan", True, "no MTP, micro-batch 1,024", LoadOptions(mtp=False, micro_batch=1024))


def race(speeds):
    order = []

    def measure(entrant):
        order.append(entrant)
        if isinstance(speeds[entrant], Exception):
            raise speeds[entrant]
        return [Sample(*speed) for speed in speeds[entrant]]

    def variants_of(base):
        return [one for one in speeds if one.backend == base.backend and len(one.fixed) == 1]

    course = Racecourse(measure, lambda text, fraction: None)
    winner = course.run([entrant for entrant in speeds if not entrant.variant], variants_of)
    return winner, course.runs(), order


def test_the_whole_exchange_decides_not_writing_alone():
    winner, _, order = race({VULKAN: [(100, 32)], ROCM: [(900, 28)]})
    assert (winner, order) == (ROCM, [VULKAN, ROCM, VULKAN, ROCM])


def test_noise_changes_nothing():
    assert race({VULKAN: [(900, 30)], ROCM: [(900, 31)]})[0] == VULKAN
    assert race({VULKAN: [(900, 30), (900, 30), (900, 36)], ROCM: [(900, 35)]})[0] == VULKAN
    assert race({VULKAN: [(900, 30)], BATCH: [(950, 30)]})[0] == VULKAN


def test_the_hopeless_and_the_broken_get_one_round():
    _, runs, order = race(
        {VULKAN: [(900, 30)], ROCM: failure("unsupported_gfx", "No kernels."), CPU: [(20, 4)]}
    )
    assert order == [VULKAN, ROCM, CPU, VULKAN]
    assert [run.problem and run.problem.cause for run in runs.values()] == [None, "unsupported_gfx", None]


def test_a_plan_that_is_any_slower_than_its_plain_alternative_is_dropped():
    assert race({VULKAN: [(900, 30)], NO_MTP: [(900, 30.5)]})[0] == NO_MTP
    assert race({VULKAN: [(900, 30)], NO_MTP: [(900, 29.5)]})[0] == VULKAN


@pytest.mark.parametrize(("together", "winner"), [((400, 40), BOTH), ((100, 20), NO_MTP)])
def test_gains_are_combined_only_if_they_add_up(together, winner):
    assert race({VULKAN: [(200, 30)], NO_MTP: [(200, 45)], BATCH: [(400, 30)], BOTH: [together]})[0] == winner


def test_what_the_user_fixed_comes_before_the_winner():
    winner = Winner("vulkan", LoadOptions(flash_attention=False, mtp=False, micro_batch=1024))
    own = LoadOptions(kv_type="q8_0", mtp=True)
    assert with_winner(own, winner, "vulkan") == LoadOptions(kv_type="q8_0", mtp=True, micro_batch=1024)
    assert with_winner(own, winner, "rocm") == own


def test_the_table_has_tokens_per_joule_only_where_power_was_read():
    _, runs, _ = race({VULKAN: [(1000, 30, 150)], CPU: [(500, 20)]})
    lines = race_table(Race(tuple(runs.values()), runs[VULKAN], False, "A model")).splitlines()
    cells = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[4:]]
    assert cells == [
        ["Vulkan, flash attention on (winner)", "1,000", "30.0", "11.0 s", "0.20"],
        ["CPU, flash attention on", "500", "20.0", "17.0 s", ""],
    ]
    assert "Tokens/J" not in race_table(Race((runs[CPU],), runs[CPU], False))


def test_a_winner_that_cannot_be_saved_is_reported_until_it_can(tiny):
    records, model = TuningRecords(), read_model(tiny())
    (obstacle := folders.data_dir() / "tuning.json").mkdir(parents=True)
    for _ in range(2):
        assert "could not be saved" in store_winner(records, model, Outlook(), Winner("cpu")).title
    obstacle.rmdir()
    assert store_winner(records, model, Outlook(), Winner("cpu")) is None
    assert list(TuningRecords().read().winners.values()) == [Winner("cpu")]
