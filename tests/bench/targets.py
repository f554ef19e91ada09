"""Times us beside the peers, and prints each ratio beside its target. tests/bench/run starts it."""

import argparse
import os
import platform
import re
from pathlib import Path

import whole_clip
from table import Ratio, print_table

CASES = {
    "linear": ["linear/quantized/*", "linear/nvfp4-*"],
    "attention": ["attention/*/4096x*", "attention/*/16384x*"],
}
ROWS = [*CASES, *whole_clip.ROWS]


def clip_size(text):
    width, height, frames = map(int, text.split("x"))
    if width % 16 or height % 16 or frames % 4 != 1:
        raise argparse.ArgumentTypeError("the sides must be multiples of 16, and the frames 4k + 1")
    return width, height, frames


def parse_arguments():
    parser = argparse.ArgumentParser("tests/bench/run FOLDER", description=__doc__.split(". ")[0])
    parser.add_argument("build", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("folder", type=Path, help=argparse.SUPPRESS)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS, help="by default all")
    choice.add_argument("--only", nargs="+", metavar="PATTERN", help="these kernel cases instead, as in 'conv/*'")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="and cores, for both sides")
    parser.add_argument("--size", type=clip_size, default="320x192x17", help="of the clip")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--precision", choices=["exact", "auto", "fast"], default="auto", help="of our clip")
    parser.add_argument("--rounds", type=int, default=3, help="of each kernel case, after one to warm up")
    parser.add_argument("--isa", default="", help="our kernel cases' instruction set, as in avx2; by default the best")
    parser.add_argument("--scaling", action="store_true", help="also time the kernel cases on one thread")
    args = parser.parse_args()
    if min(args.threads, args.steps, args.rounds) < 1:
        parser.error("threads, steps and rounds must be 1 or more")
    return args


def main():
    args = parse_arguments()
    cores = sorted(os.sched_getaffinity(0))[: args.threads]
    os.sched_setaffinity(0, cores)
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{name[1] if name else platform.machine()}; cores: {len(cores)}; threads: {args.threads}\n", flush=True)

    ratios: list[Ratio] = []
    # The clip is first, while this process is small: diffusers may need all the memory.
    if not args.only and (rows := [row for row in whole_clip.ROWS if row in args.rows]):
        ratios += whole_clip.compare(rows, args)
    patterns = args.only or [pattern for row in args.rows for pattern in CASES.get(row, [])]
    if patterns:
        import kernel_cases

        ratios += kernel_cases.compare(patterns, args)
    print("\n## Targets\n")
    print_table(ratios)


if __name__ == "__main__":
    main()
