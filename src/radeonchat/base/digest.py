"""Short keys for cached results."""

import hashlib


def digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
