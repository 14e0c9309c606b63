"""Rules for numbers."""

import math
import string
from decimal import Decimal
from fractions import Fraction

from radeonchat.worker.replies.grammar.keywords import Keywords
from radeonchat.worker.replies.grammar.leaves import json_leaf
from radeonchat.worker.replies.grammar.rules import Rules, Unsupported, literal, regex

_LARGEST = 10**20 - 1
_EXACT_FLOATS = 2**53
_LARGEST_IN_LEAF = 10**18 - 1024  # llguidance holds bounds as floats, and takes up to 18 digits
_INTEGER = r"-?(0|[1-9]\d{0,17})"
_FRACTION = r"(\.\d{1,17})?([eE][-+]?\d{1,2})?"
_WIDTHS = {f"int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32, 64)}
_WIDTHS |= {f"uint{bits}": (0, 2**bits - 1) for bits in (8, 16, 32, 64)} | {"uint": (0, 2**64 - 1)}
_MAX_LISTED = 2000
_MAX_MODULUS = 3600  # llguidance takes time in proportion to it, and no limit of its own ends that
_FINEST = 1e-15


def bounds(schema: Keywords) -> tuple[Fraction, Fraction]:
    """Both inclusive. An exclusive bound moves far enough that a reader who uses floats agrees."""
    least, most = _WIDTHS.get(schema.format or "", (None, None))
    lows, highs = [-(2**1024), least, schema.minimum], [2**1024, most, schema.maximum]
    if schema.exclusive_minimum is not None:
        lows.append(math.nextafter(_finite(schema.exclusive_minimum), math.inf))
    if schema.exclusive_maximum is not None:
        highs.append(math.nextafter(_finite(schema.exclusive_maximum), -math.inf))
    low, high = max(n for n in lows if n is not None), min(n for n in highs if n is not None)
    return Fraction(str(low)), Fraction(str(high))


def _finite(number: float) -> float:
    return max(-1e308, min(number, 1e308))


def number_rule(rules: Rules, schema: Keywords, *, integer: bool) -> str:
    if schema.format not in (None, "float", "double", *_WIDTHS):
        raise Unsupported(f"`format` {schema.format} is not supported for numbers")
    low, high = bounds(schema)
    low, high = max(low, Fraction(-_LARGEST)), min(high, Fraction(_LARGEST))
    if -low == high == _LARGEST and schema.multiple_of is None:
        return rules.lexeme(regex(_INTEGER if integer else _INTEGER + _FRACTION))
    step = Fraction(str(schema.multiple_of or _FINEST))
    if integer or low > _EXACT_FLOATS or high < -_EXACT_FLOATS:
        step = Fraction(step.numerator)
    first, last = math.ceil(low / step), math.floor(high / step)
    if first > last:
        raise Unsupported("no number of up to 20 digits fits its `minimum`, `maximum` and `multipleOf`")
    if step == 1:
        rules.spend(len(pattern := _whole_numbers(first, last)) // 100)
        return rules.lexeme(regex(pattern))
    if schema.multiple_of and last - first < _MAX_LISTED:
        rules.spend(last - first)
        return rules.lexeme(" | ".join(literal(_decimal(n * step)) for n in range(first, last + 1)))
    low, high = max(first * step, Fraction(-_LARGEST_IN_LEAF)), min(last * step, Fraction(_LARGEST_IN_LEAF))
    limits = {"minimum": _inside(low, math.inf), "maximum": _inside(high, -math.inf)}
    if schema.multiple_of:
        step = Fraction(step.numerator, math.gcd(step.denominator, 10**9))  # llguidance takes nine places
        if (modulus := int(_decimal(step).replace(".", ""))) > _MAX_MODULUS:
            raise Unsupported("this `multipleOf` needs a `minimum` and a `maximum` that lie closer")
        rules.spend(modulus)
        limits["multipleOf"] = float(step)
    rule = json_leaf(rules, {"type": "integer" if integer else "number"} | limits, list(limits))
    # llguidance leaves out a number that is the start of a bound, as 1.5 is of 1.51.
    texts = [_decimal(Fraction(str(limits[name]))) for name in ("minimum", "maximum")]
    starts = {
        text[:end] for text in texts if "." in text for end in range(1, len(text)) if text[end - 1].isdigit()
    }
    fitting = sorted(t for t in starts if low <= Fraction(t) <= high and not Fraction(t) % step and t != "-0")
    return f"({rule} | {rules.lexeme(' | '.join(map(literal, fitting)))})" if fitting else rule


def _whole_numbers(first: int, last: int) -> str:
    """A regular expression. llguidance's own rounds the bounds to floats."""
    alternatives = []
    for sign, least, most in (("", max(first, 0), last), ("-", max(-last, 1), -first)):
        while least <= most:
            longest = min(most, 10 ** len(str(least)) - 1)
            alternatives.append(f"{sign}({_between(str(least), str(longest))})")
            least = longest + 1
    return "|".join(alternatives)


def _between(low: str, high: str) -> str:
    """For two rows of digits of one length."""
    zeros, nines = "0" * (len(low) - 1), "9" * (len(low) - 1)
    if (low[1:], high[1:]) == (zeros, nines):
        return rf"[{low[0]}-{high[0]}]\d{{{len(zeros)}}}"
    return "|".join(
        f"{digit}({_between(low[1:] if digit == low[0] else zeros, high[1:] if digit == high[0] else nines)})"
        for digit in string.digits[int(low[0]) : int(high[0]) + 1]
    )


def _decimal(number: Fraction) -> str:
    return f"{Decimal(number.numerator) / number.denominator:f}"


def _inside(bound: Fraction, inwards: float) -> float:
    """The nearest float that does not widen the range."""
    near = float(bound)
    is_outside = (Fraction(near if abs(near) > _EXACT_FLOATS else str(near)) - bound) * (
        1 if inwards > 0 else -1
    ) < 0
    return math.nextafter(near, inwards) if is_outside else near
