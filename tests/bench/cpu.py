"""Times our CPU kernels beside OpenBLAS and PyTorch: the same work, on the same cores, in one run.

Sides take turns for several rounds, and each keeps its best time, so that a busy spell of the machine hits both.
Our times include unpacking the weights and quantizing the activations.
"""

import argparse
import subprocess
import time

import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits
from torch.nn import functional


def linear(rows, outputs, inputs):
    x, weight, y = (torch.randn(shape).numpy() for shape in ((rows, inputs), (outputs, inputs), (rows, outputs)))
    return [lambda: np.matmul(x, weight.T, out=y)]


def attention(tokens, heads, key_heads, width):
    q, k, v = (torch.randn(1, count, tokens, width) for count in (heads, key_heads, key_heads))
    return [lambda: functional.scaled_dot_product_attention(q, k, v, enable_gqa=True)]


def conv(frames, height, width, inputs, outputs):
    """In both of PyTorch's layouts. Two frames of history come first."""
    x, weight = torch.randn(1, inputs, frames + 2, height, width), torch.randn(outputs, inputs, 3, 3, 3)
    bias = torch.randn(outputs)
    last = [tensor.contiguous(memory_format=torch.channels_last_3d) for tensor in (x, weight)]
    return [lambda pair=pair: functional.conv3d(*pair, bias, padding=(0, 1, 1)) for pair in ((x, weight), last)]


PEERS = {"linear": ("OpenBLAS", linear), "attention": ("PyTorch", attention), "conv": ("PyTorch", conv)}


def time_peer(variants, threads):
    torch.set_num_threads(threads)
    times = []
    with threadpool_limits(threads, "blas"):
        for variant in variants:
            end = time.perf_counter() + 0.5
            runs = 0
            while runs < 2 or time.perf_counter() < end:
                start = time.perf_counter()
                variant()
                times.append(time.perf_counter() - start)
                runs += 1
    time.sleep(0.2)  # the peers' idle threads spin for a while
    return min(times)


def time_ours(checkasm, name, threads):
    """Returns the seconds, and the billions of operations."""
    command = [checkasm, "--bench", "--best", f"--threads={threads}", f"--only={name}"]
    _, _, milliseconds, _, rate, _ = subprocess.check_output(command, text=True).split()
    return float(milliseconds) / 1e3, float(milliseconds) / 1e3 * float(rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkasm", help="the path of that program")
    parser.add_argument("--only", default="*", help="a pattern of case names")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2, help="measured beside one thread")
    args = parser.parse_args()

    blas = next(library for library in threadpool_info() if library["internal_api"] == "openblas")
    print(f"OpenBLAS {blas['version']} ({blas['architecture']}), PyTorch {torch.__version__}. GFLOP/s, ours / peer.\n")
    print(f"| Work | Peer | 1 thread | Ratio | {args.threads} threads | Ratio | Gain |\n" + "|---" * 7 + "|")
    for name in subprocess.check_output([args.checkasm, "--bench", "--list", f"--only={args.only}"], text=True).split():
        kind, _, sizes = name.split("/")
        if kind not in PEERS:
            continue
        peer, build = PEERS[kind]
        variants = build(*map(int, sizes.split("x")))
        ours, theirs = {1: 0, args.threads: 0}, {1: 0, args.threads: 0}
        for _ in range(args.rounds):
            for threads in ours:
                seconds, work = time_ours(args.checkasm, name, threads)
                ours[threads] = max(ours[threads], work / seconds)
                theirs[threads] = max(theirs[threads], work / time_peer(variants, threads))
        cells = [f"{ours[n]:.0f} / {theirs[n]:.0f} | {ours[n] / theirs[n]:.2f}" for n in (1, args.threads)]
        gain = f"{ours[args.threads] / ours[1]:.2f} / {theirs[args.threads] / theirs[1]:.2f}"
        print(f"| {name} | {peer} | {' | '.join(cells)} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
