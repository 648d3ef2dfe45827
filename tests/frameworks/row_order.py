"""The order in which Mantissa visits the training rows, so that a real framework can be given the same batches.

It follows `BatchSampler` and `RandomKey`. `verdicts.py` shows that it does, by comparing the two float32 results.
"""

MASK = 2**64 - 1


def split_mix(x: int) -> int:
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def fold_in(key: int, *counters: int) -> int:
    for counter in counters:
        key = split_mix(key ^ split_mix(~counter & MASK))
    return key


def mantissa_order(rows: int, epochs: int) -> list[int]:
    """Returns the epochs end to end, for the default seed."""
    order = []
    for epoch in range(epochs):
        key, permutation = fold_in(split_mix(0), len(b"order"), *b"order", epoch), list(range(rows))
        for left in range(rows, 1, -1):
            other = fold_in(key, left) % left
            permutation[left - 1], permutation[other] = permutation[other], permutation[left - 1]
        order += permutation
    return order
