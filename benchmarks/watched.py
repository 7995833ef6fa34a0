"""`python watched.py NOTES.json MODE ARGUMENTS...`: the command of any release, with notes on its costs.

The notes hold the CPU seconds of all of it, and of the network with MMLFR, and the slices that the segment
and dual passes read. The mode is "plain", "one core", or "no network", which thresholds instead.
"""

import json
import os
import sys
import time
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

notes, mode, *arguments = sys.argv[1:]
if mode == "one core":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
counts: Counter[str] = Counter()


def timed(function):
    def call(*given):
        start = time.thread_time()
        result = function(*given)
        counts["network"] += time.thread_time() - start
        return result

    return call


def watch() -> None:
    from soilct.io.volume import Volume
    from soilct.unet import inference, networks

    networks.CompactUNet.cells = timed(networks.CompactUNet.cells)
    inference.denoise_slices = timed(inference.denoise_slices)
    read = Volume.read

    def counted(volume, *span, **options):
        slices, caller = read(volume, *span, **options), sys._getframe(1).f_code.co_filename
        if volume.dtype.itemsize > 1 and Path(caller).stem in ("segment", "batching", "dual", "slabs"):
            counts["slices"] += len(slices)
        return slices

    Volume.read = counted
    if mode == "no network":
        phases = inference.Segmenter.phases

        def threshold(segmenter, grey, mask, lone=False, first=0):
            if lone:
                return phases(segmenter, grey, mask, lone, first)
            own = grey[segmenter.spec.context + first % segmenter.spec.slices :][: len(mask)]
            return (3 - 2 * (own < 0.5).view("u1")) * mask

        inference.Segmenter.phases = threshold


def main() -> None:
    from soilct import cli, process

    with process.taken_over() if hasattr(process, "taken_over") else nullcontext():
        watch()
        with suppress(SystemExit):
            cli.main(arguments)
    Path(notes).write_text(json.dumps({**counts, "cpu": time.process_time()}))


main()
