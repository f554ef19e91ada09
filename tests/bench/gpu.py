"""Puts PyTorch's time in BF16 beside each of our timings, which it reads from standard input and passes on.

It reads the lines of `nvfp4 check` and of the step benchmark. The step needs diffusers too.
"""

import argparse
import functools
import importlib.util
import json
import math
import re
import sys
import time
from types import SimpleNamespace

import peers
import torch


def best_seconds(work):
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return min(times)


def step(config, width, height, frames):
    """One guided step of diffusers' transformer, which is two passes, on random weights."""
    from diffusers import Cosmos3OmniPipeline, Cosmos3OmniTransformer

    transformer = Cosmos3OmniTransformer.from_config(config)
    pipeline = SimpleNamespace(transformer=transformer, vae_scale_factor_temporal=4)
    latents = torch.randn(1, 48, (frames - 1) // 4 + 1, height // 16, width // 16)
    text = Cosmos3OmniPipeline._prepare_text_segment(pipeline, list(range(100)), latents.device)
    offset = text.pop("vision_start_temporal_offset")
    video = Cosmos3OmniPipeline._prepare_vision_segment(pipeline, latents, False, offset, 24.0, 100, latents.device)
    inputs = {
        "position_ids": torch.cat([text.pop("text_mrope_ids"), video.pop("vision_mrope_ids")], dim=1),
        "sequence_length": 100 + video.pop("num_vision_tokens"),
        "vision_timesteps": torch.full((video.pop("num_noisy_vision_tokens"),), 500),
    }
    return [lambda: [transformer(**text, **video, **inputs, vision_tokens=[latents]) for _ in range(2)]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--config", type=json.loads, default={}, help="where the transformer differs from Nano's, as JSON"
    )
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    builders = {"linear": peers.linear, "attention": peers.attention, "conv": peers.conv}
    if importlib.util.find_spec("diffusers"):
        builders["step"] = functools.partial(step, args.config)
    torch.set_default_device(args.device)
    torch.set_default_dtype(torch.bfloat16)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True

    @functools.cache
    def measure(kind, sizes):
        try:
            return min(map(best_seconds, builders[kind](*map(int, sizes.split("x")))))
        except torch.OutOfMemoryError:
            return math.nan

    # Everything is read first, so that our program is done with the GPU before PyTorch starts on it.
    for line in sys.stdin.read().splitlines():
        found = re.match(r"\s*time\s+([\w-]+)/[\w-]+/([\dx]+)\s+([\d.]+) ms", line)
        if found and found[1] in builders:
            theirs = measure(found[1], found[2]) * 1e3
            line += f" | PyTorch {theirs:.3f} ms, our speed {theirs / float(found[3]):.2f}x"
            if found[1] == "step" and torch.cuda.is_available():
                line += f", peak {torch.cuda.max_memory_allocated() / 1e9:.2f} GB"
        print(line, flush=True)


if __name__ == "__main__":
    main()
