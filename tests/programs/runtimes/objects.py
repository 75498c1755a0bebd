"""Piles objects up in a dict, leaves cycles to a collector that is off, and leaks references."""

import gc
import sys

import ledger


class Order:
    def __init__(self, number: int) -> None:
        self.number = number


class Cycle:
    def __init__(self, number: int) -> None:
        self.parts = [self, self, *[f"text {number}"] * 3]


class Receipt:
    pass


gc.disable()
orders = {number: Order(number) for number in range(50_000)}
for number in range(20_000):
    Cycle(number)
for number in range(int(sys.argv[1])):
    ledger.count_twice(Receipt())
print("step", flush=True)
sys.stdin.readline()
