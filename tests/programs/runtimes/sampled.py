"""Does real work, allocates wherever the collector starts, and prints those stacks as traceback sees them."""

import collections
import ctypes
import gc
import json
import sys
import traceback

SAMPLES = 1000
malloc = ctypes.CDLL(None).malloc
stacks: "collections.Counter[str]" = collections.Counter()


def sample(phase: str, info: "dict[str, int]") -> None:
    if phase == "start" and sum(stacks.values()) < SAMPLES:
        frames, _ = list(traceback.walk_stack(sys._getframe())), malloc(77777)
        stacks["".join(f"{f.f_code.co_name} {f.f_code.co_filename}:{line or 0}\n" for f, line in frames)] += 1


def résumé() -> None:
    import argparse
    import asyncio
    import difflib
    import email.parser
    import pydoc
    import xml.dom.minidom

    async def parse() -> None:
        xml.dom.minidom.parseString("<a>" + "<b c='d'>e</b>" * 300 + "</a>").toprettyxml()

    text = pydoc.render_doc(argparse)
    difflib.HtmlDiff().make_table(text.split("\n")[:60], text.split("\n")[9:70])
    email.parser.Parser().parsestr("Subject: a\n\n" + text)
    asyncio.run(parse())


gc.set_threshold(60)
gc.callbacks.append(sample)
while sum(stacks.values()) < SAMPLES:
    résumé()
with open(sys.argv[1], "w") as output:
    json.dump(stacks, output)
