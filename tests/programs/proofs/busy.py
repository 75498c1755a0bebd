"""Correct code that keeps CPython's allocators, threads and native modules at work."""

import collections
import itertools
import json
import re
import threading
import time
import zlib


def main() -> None:
    recent: collections.deque[object] = collections.deque(maxlen=500)
    print("ready", flush=True)
    for turn in itertools.count():
        text = json.dumps({str(key): [turn] * key for key in range(40)})
        recent.append((json.loads(text), zlib.compress(text.encode())))
        re.findall(f"{turn % 700}, ", text)
        if turn % 20 == 0:
            thread = threading.Thread(target=sorted, args=(text,))
            thread.start()
            thread.join()
        time.sleep(0.002)


main()
