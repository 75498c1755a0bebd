"""Grows in Python's heap, or in that of C."""

import ctypes
import sys
import time

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p
kept: "list[object]" = []
print("ready", flush=True)
while True:
    if sys.argv[1] == "objects":
        kept.append([bytes(400) for _ in range(60)])
    else:
        kept.append(ctypes.memset(libc.calloc(1, 30_000), 1, 30_000))
    time.sleep(0.01)
