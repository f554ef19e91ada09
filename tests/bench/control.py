"""Times our edge and blur filters beside OpenCV, on the same frame and cores, and compares the results.

The sides take turns, and times are medians. OpenCV's edges are one channel and ours three. OpenCV's blur time leaves
out the recipe's last two resizes, which Cosmos does in PyTorch; ours includes them.
"""

import argparse
import ctypes
import sys
import time
from pathlib import Path
from statistics import median

import cv2
import numpy as np

sys.path.append(str(Path(__file__).resolve().parents[1] / "oracle"))
import control_fixtures as oracle  # noqa: E402

FORMAT_RGB = 2


def make_filter(library, context, kind, preset, threads):
    new = getattr(library, f"nvfp4_filter_new_{kind}")
    new.restype = ctypes.c_void_p
    handle = ctypes.c_void_p(new(context, preset))
    library.nvfp4_filter_set_threads(handle, threads)

    def apply(picture, out):
        height, width, _ = picture.shape
        stride = ctypes.c_size_t(3 * width)
        rows = picture.ctypes, stride, out.ctypes, stride
        if not library.nvfp4_filter_apply(handle, FORMAT_RGB, width, height, *rows, None, None):
            raise RuntimeError("the filter failed")

    return apply


def milliseconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start)


def agreement(kind, picture, preset, out):
    if kind == "edge":
        return f"{np.count_nonzero(out != oracle.edge(picture, preset)[..., None])} bytes differ"
    return f"{cv2.PSNR(out, np.ascontiguousarray(oracle.blur(picture, preset))):.1f} dB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libnvfp4.so")
    parser.add_argument("--picture", help="a file to scale to 1280x720; by default, shapes over clouds")
    parser.add_argument("--rounds", type=int, default=3, help="for blur; edges get ten times as many")
    parser.add_argument("--threads", type=int, default=2, help="measured beside one thread")
    args = parser.parse_args()

    library, counts = ctypes.CDLL(args.library), sorted({1, args.threads})
    library.nvfp4_context_new.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.nvfp4_context_new())
    if args.picture:
        picture = cv2.resize(cv2.imread(args.picture, cv2.IMREAD_COLOR_RGB), (1280, 720), interpolation=cv2.INTER_AREA)
    else:
        picture = oracle.scene(np.random.default_rng(0), 1280, 720)
    out = np.empty_like(picture)

    print(f"OpenCV {cv2.__version__}. Milliseconds for a frame of 1280x720, ours / OpenCV.\n")
    print(f"| Filter | Preset | {' | '.join(f'Threads: {count}' for count in counts)} | Agreement |")
    print("|---" * (3 + len(counts)) + "|")
    for kind, peer, rounds in ("edge", oracle.edge, 10 * args.rounds), ("blur", oracle.bilateral, args.rounds):
        for preset, name in enumerate(oracle.PRESETS):
            cells = []
            for count in counts:
                cv2.setNumThreads(count)
                ours = make_filter(library, context, kind, preset, count)
                times = [(milliseconds(ours, picture, out), milliseconds(peer, picture, preset)) for _ in range(rounds)]
                cells.append(" / ".join(f"{median(side):.1f}" for side in zip(*times, strict=True)))
            print(f"| {kind} | {name} | {' | '.join(cells)} | {agreement(kind, picture, preset, out)} |", flush=True)


if __name__ == "__main__":
    main()
