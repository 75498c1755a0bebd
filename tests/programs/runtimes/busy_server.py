"""Allocates as fast as it can, 40 frames deep, and loses a little. It makes almost no system call,
so its time in the kernel is what the probes cost it."""

import ctypes
import json
import os
import sys
import time

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p
ORDER = {"items": [{"name": "a" * 600, "price": price} for price in range(5)]}


def lose_receipt() -> None:
    ctypes.memset(libc.calloc(1, 20_000), 1, 20_000)


def handle(depth: int) -> None:
    if depth > 0:
        return handle(depth - 1)
    json.loads(json.dumps(ORDER))


print("ready", flush=True)
start = next_loss = time.monotonic()
before = os.times()
while time.monotonic() - start < float(sys.argv[1]):
    handle(40)
    if time.monotonic() > next_loss:
        next_loss += 0.1
        lose_receipt()
after = os.times()
print("share", (after.system - before.system) / (after.system + after.user - before.system - before.user), flush=True)
sys.stdin.readline()
