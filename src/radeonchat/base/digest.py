"""Short keys for cached results."""


def digest(*facts: object) -> str:
    import hashlib  # loads OpenSSL, which the window does not need to start

    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
