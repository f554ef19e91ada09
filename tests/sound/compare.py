"""Runs our sound decoder and diffusers' in turn, at the real size with random weights: their times, and the error."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "oracle"))
from sound_fixtures import random_tokenizer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of decode-sound")
    parser.add_argument("--tokens", type=int, default=25, help="25 are a second")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)
    tokenizer, latents = random_tokenizer(), torch.randn(args.tokens, 64)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        latents.numpy().tofile(f"{folder}/latents")
        for _ in range(args.rounds):
            command = [args.program, folder, str(args.threads), f"{folder}/latents", f"{folder}/sound"]
            ours, peak = map(float, subprocess.check_output(command).split())
            start = time.perf_counter()
            want = tokenizer.decode(latents.T).T.numpy().ravel()
            theirs = time.perf_counter() - start
            error = np.linalg.norm(np.fromfile(f"{folder}/sound", np.float32) - want) / np.linalg.norm(want)
            print(f"ours {ours:.2f} s in {peak / 2**20:.0f} MiB, diffusers {theirs:.2f} s, relative error {error:.2g}")


if __name__ == "__main__":
    with torch.no_grad():
        main()
