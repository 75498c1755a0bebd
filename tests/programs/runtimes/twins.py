"""Loses C memory at some lines, beside healthy twins with the same native stacks."""

import asyncio
import ctypes
import os
import sys
import threading
import time
from typing import Callable

import ledger

libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
kept: list[int] = []


def lose_buffer() -> None:
    libc.calloc(1, 2000)  # @buffer


def free_buffer() -> None:
    libc.free(libc.calloc(1, 2000))


def keep_buffer() -> None:
    kept.append(libc.calloc(1, 2000))


def lose_entry() -> None:
    ledger.post(True)  # @entry


def free_entry() -> None:
    ledger.post(False)


def lose_in_thread() -> None:
    libc.calloc(1, 2000)  # @thread


async def lose_in_task() -> None:
    await asyncio.sleep(0)
    libc.calloc(1, 2000)  # @task


def repeat(function: Callable[[], None]) -> None:
    for _ in range(100):
        function()  # @repeat


async def run_tasks() -> None:
    await asyncio.gather(*(lose_in_task() for _ in range(100)))


def work() -> None:
    for function in lose_buffer, free_buffer, keep_buffer, lose_entry, free_entry:
        repeat(function)
    threads = [threading.Thread(target=repeat, args=[one]) for one in (lose_in_thread, free_buffer)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    asyncio.run(run_tasks())


while sys.argv[1:] == ["forever"]:
    for _ in range(10):
        lose_buffer()
        free_buffer()
    time.sleep(0.02)
print("step", flush=True)
sys.stdin.readline()
work()
print("step", flush=True)
sys.stdin.readline()
os._exit(0)
