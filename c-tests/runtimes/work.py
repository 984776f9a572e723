"""Spends its time in one function. With "crash", it is aborted there."""

import os
import sys


def hot_loop(rounds: int) -> int:
    total = 0
    for number in range(rounds):
        total += number * number
    if sys.argv[1:] == ["crash"]:
        os.abort()
    return total


def outer_call() -> int:
    return hot_loop(3_000_000)


outer_call()
