"""Where to save the state that cannot be rewound (recurrent layers, sliding windows), and what to keep."""

from collections.abc import Sequence
from itertools import pairwise

import psutil

from radeonchat.base.text import GIB
from radeonchat.worker.cache.snapshot import Checkpoint
from radeonchat.worker.cache.tokens import Tokens

_UNSTABLE_TAIL = 12  # of a raw prompt, which whoever goes on from it may rewrite
_QUESTION = 256  # a question that follows a document lies within about this many tokens
_LONGEST_GAP = 8192
_FEWEST, _MOST = 3, 8


def plan_checkpoints(prompt: Tokens, turns: Sequence[int], parted: int, last: int, gap: int) -> list[int]:
    """The lengths at which to save while reading `prompt`.

    `turns` are where its conversation may fork, `parted` is where it left the cached prompt, and `last` is
    the latest checkpoint. Fewer than `gap` cells are quicker read again than saved.
    """
    wanted = {*(turns or [len(prompt) - _UNSTABLE_TAIL]), parted}
    question = max(wanted) - _QUESTION
    if all(not question - _QUESTION < length <= question for length in (*wanted, last)):
        wanted.add(question)
    planned = []
    for length in sorted(map(prompt.whole, wanted | set(range(_LONGEST_GAP, question, _LONGEST_GAP)))):
        if last + gap <= length < len(prompt):
            planned.append(last := length)
    return planned


def thinned(checkpoints: list[Checkpoint], turns: Sequence[int]) -> list[Checkpoint]:
    """The most crowded go first. The last stays, and so, while they can, do those that serve `turns`."""
    budget = min(GIB, psutil.virtual_memory().total // 32)
    most = max(_FEWEST, min(_MOST, budget // checkpoints[-1].state.size))
    kept = list(checkpoints)
    while len(kept) > most:
        lengths = [0, *(checkpoint.length for checkpoint in kept)]
        serving = {max(length for length in lengths if length <= turn) for turn in turns}
        worth = [(length in serving, length - before) for before, length in pairwise(lengths[:-1])]
        del kept[worth.index(min(worth))]
    return kept
