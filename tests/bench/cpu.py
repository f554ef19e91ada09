"""Times our CPU kernels beside OpenBLAS and PyTorch: the same work, on the same cores, in one process.

The sides take turns, one call each, so that a busy spell of the machine hits both. Rates and ratios are medians over
the rounds. Our times include unpacking the weights and quantizing the activations.
"""

import argparse
import ctypes
import fnmatch
import itertools
import time
from statistics import median

import numpy as np
import torch
from peers import attention, conv
from threadpoolctl import threadpool_info, threadpool_limits


def linear(rows, outputs, inputs):
    x, weight, y = (torch.randn(shape).numpy() for shape in ((rows, inputs), (outputs, inputs), (rows, outputs)))
    return [lambda: np.matmul(x, weight.T, out=y)]


PEERS = {"linear": ("OpenBLAS", linear), "attention": ("PyTorch", attention), "conv": ("PyTorch", conv)}


def time_peer(variants, threads):
    torch.set_num_threads(threads)
    times = []
    with threadpool_limits(threads, "blas"):
        for variant in variants:
            start = time.perf_counter()
            variant()
            times.append(time.perf_counter() - start)
    if threads > 1:
        time.sleep(0.2)  # the peers' idle threads spin for a while
    return min(times)


def load(path):
    module = ctypes.CDLL(path)
    module.bench_name.restype = ctypes.c_char_p
    module.bench_new.restype = ctypes.c_void_p
    module.bench_run.restype = ctypes.c_double
    return module


def compare(module, index, variants, counts, args):
    """Returns the billions of operations, and for each thread count our seconds and the peer's in each round."""
    benches = {count: ctypes.c_void_p(module.bench_new(index, count, args.isa.encode())) for count in counts}
    flops = ctypes.c_double()
    ours, theirs = {count: [] for count in counts}, {count: [] for count in counts}
    for _ in range(args.rounds + 1):
        for count, bench in benches.items():
            ours[count].append(module.bench_run(bench, ctypes.byref(flops)))
            theirs[count].append(time_peer(variants, count))
    for count, bench in benches.items():
        module.bench_free(bench)
        del ours[count][0], theirs[count][0]  # the warm-up
    return flops.value / 1e9, ours, theirs


def speedup(fast, slow):
    return f"{median(b / a for a, b in zip(fast, slow, strict=True)):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", help="the path of libbench.so")
    parser.add_argument("--only", default="*", help="a pattern of case names")
    parser.add_argument("--isa", default="", help="portable, avx2 or avx512; by default the best")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2, help="measured beside one thread")
    args = parser.parse_args()
    module, counts = load(args.module), sorted({1, args.threads})

    blas = next(library for library in threadpool_info() if library["internal_api"] == "openblas")
    print(f"OpenBLAS {blas['version']} ({blas['architecture']}), PyTorch {torch.__version__}. GFLOP/s, ours / peer.\n")
    print(f"| Work | Peer | {' | '.join(f'Threads: {count} | Ratio' for count in counts)} | Gain |")
    print("|---" * (3 + 2 * len(counts)) + "|")
    for index, name in enumerate(itertools.takewhile(bool, map(module.bench_name, itertools.count()))):
        kind, _, sizes = name.decode().split("/")
        if kind not in PEERS or not fnmatch.fnmatch(name.decode(), args.only):
            continue
        peer, build = PEERS[kind]
        work, ours, theirs = compare(module, index, build(*map(int, sizes.split("x"))), counts, args)
        cells = [
            f"{work / median(ours[n]):.0f} / {work / median(theirs[n]):.0f} | {speedup(ours[n], theirs[n])}"
            for n in counts
        ]
        gain = " / ".join(speedup(side[args.threads], side[1]) for side in (ours, theirs))
        print(f"| {name.decode()} | {peer} | {' | '.join(cells)} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
