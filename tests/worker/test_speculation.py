import random

from radeonchat.worker.speculation import STEP_SIZES, Speculator, StepCosts

TEXT = random.Random(0).choices(range(5000), k=600)


def simulate(prompt, reply, cost, rebuild=0):
    """Returns the time for the reply, in single steps, and the sizes of its steps."""
    costs, sizes, position, total = StepCosts(), [1], 0, 0
    speculator = Speculator(prompt, costs)
    while position < len(reply):
        guesses = speculator.guess(len(reply) - position - 1)
        sizes.append(1 + len(guesses))
        seconds = cost(sizes[-1]) + rebuild * (sizes[-1] != sizes[-2])
        costs.record(sizes[-1], seconds)
        total += seconds
        for guess in [*guesses, None]:
            speculator.append(token := reply[position])
            position += 1
            if token != guess:
                break
    return total, sizes


def test_copying_is_several_times_faster_where_batches_are_cheap():
    total, sizes = simulate(TEXT, TEXT, lambda size: 1 + 0.1 * (size - 1))
    assert total < len(TEXT) / 4
    assert set(sizes) <= set(STEP_SIZES)


def test_it_turns_itself_off_where_no_size_pays():
    total, sizes = simulate(TEXT, TEXT, lambda size: 1.0 if size == 1 else 1.2 * size)
    assert total < 1.03 * len(TEXT)
    assert set(sizes[-200:]) == {1}


def test_it_avoids_a_size_that_is_slower_than_its_neighbours():
    _, sizes = simulate(TEXT, TEXT, {1: 1, 2: 1.1, 4: 1.3, 8: 1.6, 16: 30}.get)
    assert sizes.count(16) <= 2
    assert sizes.count(8) > 50


def test_text_whose_repeats_lead_nowhere_costs_next_to_nothing():
    reply = random.Random(1).choices(range(8), k=3000)
    assert simulate([], reply, lambda size: 1 + 0.3 * (size - 1))[0] < 1.01 * len(reply)


def test_stray_guesses_stop_where_changing_size_is_dear():
    generator = random.Random(2)
    phrases = [generator.choices(range(5000), k=generator.randint(3, 6)) for _ in range(40)]
    prose = [token for _ in range(300) for token in generator.choice(phrases) + generator.choices(TEXT, k=4)]
    assert simulate([], prose, lambda size: 1 + 0.05 * size, rebuild=2)[0] < 1.02 * 1.05 * len(prose)
