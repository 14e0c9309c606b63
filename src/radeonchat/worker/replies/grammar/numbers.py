"""Numbers within bounds, as an automaton that compares them with the bounds digit by digit."""

import math
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from radeonchat.worker.replies.grammar.keywords import Keywords
from radeonchat.worker.replies.grammar.rules import Rules, TooLarge, Unsupported

_LARGEST = 10**20 - 1
_PLACES = 15
_INTEGER = '"-"? ("0" | [1-9] [0-9]{0,17})'
_FRACTION = '("." [0-9]{1,17})? ([eE] [-+]? [0-9]{1,2})?'
_WIDTHS = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
_WIDTHS |= {f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)} | {"uint": (0, 2**64 - 1)}


class _Digits(NamedTuple):
    low: str  # what the remaining digits must reach
    high: str  # and must not exceed
    before_point: int  # -1 once the point is written
    remainder: int


def bounds(schema: Keywords) -> tuple[Fraction, Fraction]:
    """Both inclusive. An exclusive bound moves far enough that a reader who uses floats agrees."""
    if schema.format not in (None, "float", "double", *_WIDTHS):
        raise Unsupported(f"`format` {schema.format} is not supported for numbers")
    least, most = _WIDTHS.get(schema.format or "", (-_LARGEST, _LARGEST))
    lows: list[float | None] = [least, schema.minimum]
    highs: list[float | None] = [most, schema.maximum]
    if schema.exclusive_minimum is not None:
        lows.append(math.nextafter(schema.exclusive_minimum, math.inf))
    if schema.exclusive_maximum is not None:
        highs.append(math.nextafter(schema.exclusive_maximum, -math.inf))
    low, high = max(n for n in lows if n is not None), min(n for n in highs if n is not None)
    return Fraction(str(min(low, _LARGEST + 1))), Fraction(str(max(high, -_LARGEST - 1)))


def number_rule(rules: Rules, schema: Keywords, *, integer: bool) -> str:
    low, high = bounds(schema)
    if -low == high == _LARGEST and schema.multiple_of is None:
        return rules.add(_INTEGER if integer else f"{_INTEGER} {_FRACTION}")
    places, modulus = 0 if integer else _PLACES, 1
    if schema.multiple_of is not None:
        if not integer:
            places = max(0, -int(Decimal(str(schema.multiple_of)).normalize().as_tuple().exponent))
        modulus = (Fraction(str(schema.multiple_of)) * 10**places).numerator
    least, most = math.ceil(low * 10**places), math.floor(high * 10**places)
    signs = []
    for sign, smallest, largest in (("", max(least, 0), most), ('"-"', max(-most, 1), -least)):
        if largest // modulus * modulus >= smallest:
            try:
                signs.append(f"{sign} {_magnitude(rules, smallest, largest, places, modulus)}")
            except TooLarge as error:
                raise Unsupported(f"`multipleOf`, `minimum` or `maximum`: {error}") from error
    if not signs:
        raise Unsupported("no number of up to 20 digits fits its `minimum`, `maximum` and `multipleOf`")
    return rules.either(signs)


def _magnitude(rules: Rules, least: int, most: int, places: int, modulus: int) -> str:
    """The bounds and the modulus count in units of the last decimal place."""

    def moves(state: _Digits) -> Iterator[tuple[str, _Digits]]:
        if not state.low:
            return
        point = '"." ' if state.before_point == 0 else ""
        first, last, rest = int(state.low[0]), int(state.high[0]), len(state.low) - 1
        digits = defaultdict(list)
        for digit in range(first, last + 1):
            low = state.low[1:] if digit == first else "0" * rest
            high = state.high[1:] if digit == last else "9" * rest
            remainder = (state.remainder * 10 + digit) % modulus
            digits[_Digits(low, high, max(state.before_point - 1, -1), remainder)].append(str(digit))
        yield from ((f"{point}[{''.join(leading)}]", target) for target, leading in digits.items())

    def accepts(state: _Digits) -> bool:
        divides = state.remainder * 10 ** len(state.low) % modulus == 0
        return state.before_point <= 0 and not state.low.strip("0") and divides

    starts = []
    for length in range(1, len(str(_LARGEST)) + 1):
        width = length + places
        low, high = max(least, 10 ** (width - 1) if length > 1 else 0), min(most, 10**width - 1)
        if low <= high:
            starts.append(_Digits(str(low).zfill(width), str(high).zfill(width), length, 0))
    return rules.automaton(starts, moves, accepts)
