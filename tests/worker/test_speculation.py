"""The choice of drafter and length, on a made-up clock."""

import random
from types import SimpleNamespace

import pytest

from radeonchat.worker.drafting import speculation
from radeonchat.worker.drafting.costs import STEP_SIZES
from radeonchat.worker.drafting.speculation import Speculation, Speculator

TEXT = random.Random(0).choices(range(5000), k=600)
NEW_TEXT = random.Random(1).choices(range(5000, 10**6), k=600)


def cheap(size):
    return 1 + 0.1 * (size - 1)


class Machine:
    """Steps cost `cost(size)`, and `rebuild` more when the size changes. A head is right at `hit_rate`."""

    kind = "mtp"

    def __init__(self, cost, rebuild=0, hit_rate=None, draft_cost=0.08):
        self.cost, self.rebuild, self.hit_rate, self.draft_cost = cost, rebuild, hit_rate, draft_cost
        self.now, self.sizes, self._random = 0.0, [0], random.Random(3)
        context = SimpleNamespace(longest_step=16 if hit_rate is None else 4, batch_size=512)
        self._speculator = Speculator(context, None if hit_rate is None else self)

    def catch_up(self, sequence):
        return True

    def propose(self, sequence, token, limit):
        self.now += limit * self.draft_cost
        return [right if self._random.random() < self.hit_rate else 0 for right in self._ahead[:limit]]

    def write(self, prompt, reply):
        """Returns the speed, against that of plain steps."""
        began, self._ahead = self.now, list(reply)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(speculation, "perf_counter", lambda: self.now)
            self.guessing = Speculation(self._speculator, prompt)
            while self._ahead:
                guesses = self.guessing.guess(None, 0, len(self._ahead) - 1)
                self.sizes.append(size := 1 + len(guesses))
                self.now += self.cost(size) + self.rebuild * (size != self.sizes[-2] != 0)
                kept = 1 + next((n for n, guess in enumerate(guesses) if guess != self._ahead[n]), size - 1)
                self.guessing.observe(self._ahead[:kept])
                del self._ahead[:kept]
        return len(reply) / (self.now - began)


def test_copying_is_several_times_faster_where_batches_are_cheap():
    machine = Machine(cheap)
    assert machine.write(TEXT, TEXT) > 4
    assert set(machine.sizes[1:]) <= set(STEP_SIZES)


def test_it_turns_itself_off_where_no_size_pays():
    machine = Machine(lambda size: 1.0 if size == 1 else 1.2 * size)
    assert machine.write(TEXT, TEXT) > 0.97
    assert set(machine.sizes[-200:]) == {1}


def test_it_avoids_a_size_that_is_slower_than_its_neighbours():
    machine = Machine({1: 1, 2: 1.1, 3: 1.2, 4: 1.3, 8: 1.6, 16: 30}.get)
    machine.write(TEXT, TEXT)
    assert machine.sizes.count(16) <= 2
    assert machine.sizes.count(8) > 50


def test_text_whose_repeats_lead_nowhere_costs_next_to_nothing():
    reply = random.Random(1).choices(range(8), k=3000)
    assert Machine(lambda size: 1 + 0.3 * (size - 1)).write([], reply) > 0.99


@pytest.mark.parametrize("rebuild", [0.3, 1, 3])
@pytest.mark.parametrize("longest", [6, 12])
def test_stray_guesses_in_prose_cost_little(rebuild, longest):
    generator, machine = random.Random(2), Machine(cheap, rebuild)
    phrases = [generator.choices(range(5000), k=generator.randint(3, longest)) for _ in range(15)]
    for _ in range(4):
        prose = [
            token for _ in range(40) for token in generator.choice(phrases) + generator.choices(TEXT, k=4)
        ]
        assert machine.write([], prose) > 0.97


def test_a_good_head_is_used_steadily_and_its_gain_is_told():
    machine = Machine(cheap, rebuild=0.5, hit_rate=0.85)
    speed = machine.write([], NEW_TEXT)
    assert speed > 1.9
    assert set(machine.sizes[-150:-2]) == {4}
    assert 1 + machine.guessing.seconds_saved / machine.now == pytest.approx(speed, rel=0.02)


@pytest.mark.parametrize(("hit_rate", "draft_cost"), [(0, 0.08), (0.1, 0.2), (0.3, 0.3), (0.9, 1.0)])
def test_a_drafter_that_does_not_pay_costs_little(hit_rate, draft_cost):
    machine = Machine(lambda size: 1 + 0.25 * (size - 1), 0.5, hit_rate, draft_cost)
    assert machine.write([], NEW_TEXT) > 0.97
    assert machine.write([], NEW_TEXT[:200]) > 0.97


def test_short_replies_do_not_each_pay_for_trying_a_useless_drafter():
    machine = Machine(cheap, 0.5, hit_rate=0)

    def slow_catch_up(_sequence):
        machine.now += 8
        return True

    machine.write([], NEW_TEXT)
    machine.catch_up, began = slow_catch_up, machine.now
    for _ in range(20):
        machine.write([], NEW_TEXT[:150])
    assert 20 * 150 / (machine.now - began) > 0.98


@pytest.mark.parametrize("rebuild", [0.5, 1, 2])
@pytest.mark.parametrize("draft_cost", [0.08, 0.4])
def test_a_drafter_that_only_missed_does_not_slow_the_next_replies(rebuild, draft_cost):
    machine = Machine(cheap, rebuild, hit_rate=0, draft_cost=draft_cost)
    machine.write([], NEW_TEXT[:192])
    for _ in range(3):
        assert machine.write([], NEW_TEXT[:192]) > 0.98


def test_a_size_whose_first_steps_compiled_shaders_is_tried_again():
    machine = Machine(
        lambda size: 50 if size > 2 and machine.sizes.count(size) < 3 else cheap(size), 0.5, 0.85
    )
    machine.write([], NEW_TEXT)
    assert set(machine.sizes[-80:-2]) == {4}


def test_a_head_is_taken_up_again_once_it_hits():
    machine = Machine(cheap, rebuild=0.5, hit_rate=0)
    machine.write([], NEW_TEXT)
    machine.hit_rate = 0.85
    assert machine.write([], NEW_TEXT) > 1.6


@pytest.mark.parametrize("earlier_hit_rate", [0, 0.5])
@pytest.mark.parametrize("draft_cost", [0.5, 0.65, 0.75])
@pytest.mark.parametrize(("pair", "further"), [(1.05, 0.05), (1.05, 1.5), (1.4, 0.05), (1.4, 0.3)])
def test_a_costly_head_that_comes_to_hit_is_not_probed_for_ever(earlier_hit_rate, draft_cost, pair, further):
    machine = Machine(
        lambda size: pair + further * (size - 2) if size > 1 else 1, 0, earlier_hit_rate, draft_cost
    )
    machine.write([], NEW_TEXT)
    machine.hit_rate = 1
    assert machine.write([], NEW_TEXT) > 0.93
    assert machine.write([], NEW_TEXT) > 0.97


def test_a_plain_step_that_was_timed_on_a_busy_machine_is_timed_again():
    machine = Machine(lambda size: 4 * (1 + 0.5 * (size - 1)), hit_rate=0.9, draft_cost=0.6)
    machine.write([], NEW_TEXT[:200])
    machine.cost, machine.draft_cost, machine.hit_rate = lambda size: 1 + 0.5 * (size - 1), 0.15, 0.5
    machine.write([], NEW_TEXT * 2)
    began, speed = machine.now, machine.write([], NEW_TEXT)
    assert speed > 0.97
    assert 1 + machine.guessing.seconds_saved / (machine.now - began) == pytest.approx(speed, rel=0.05)
