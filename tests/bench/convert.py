"""Times `nvfp4 convert` against the upstream quantizers, file to file and in turns, and compares their bytes.

The file holds Cosmos3 Nano's four shapes of layer, once each. Importing PyTorch is not counted, nor is syncing the
peer's file to the disk; starting our command and syncing our file are.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

sys.path.append(str(Path(__file__).resolve().parents[1] / "oracle"))

from quantizers import FLAGS, differing_bytes, quantize, relative_error

SHAPES = {"self_attn.to_q": (4096, 4096), "self_attn.to_k": (1024, 4096)}
SHAPES |= {"mlp_moe_gen.up_proj": (12288, 4096), "mlp_moe_gen.down_proj": (4096, 12288)}


def peer(recipe, source, destination):
    tensors = {}
    for name, weight in load_file(source).items():
        tensors |= {name.removesuffix("weight") + suffix: part for suffix, part in quantize(recipe, weight).items()}
    save_file(tensors, destination)


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def compare(nvfp4, recipe, source, rounds):
    ours, theirs = source.with_stem("ours"), source.with_stem("theirs")
    command = [nvfp4, "convert", "--src", source, "--dst", ours, *FLAGS[recipe]]
    quantize(recipe, torch.ones(16, 256))
    times = [
        (seconds(subprocess.run, command, check=True, capture_output=True), seconds(peer, recipe, source, theirs))
        for _ in range(rounds)
    ]
    our_time, peer_time = map(min, zip(*times, strict=True))
    ours, theirs = load_file(ours), load_file(theirs)
    assert ours.keys() == theirs.keys()
    differing = sum(differing_bytes(ours[name], theirs[name]) for name in ours)
    layer = "layers.0.self_attn.to_k."
    parts = {name.removeprefix(layer): tensor for name, tensor in ours.items() if name.startswith(layer)}
    error = relative_error(recipe, parts, load_file(source)[layer + "weight"])
    print(
        f"{recipe}: {our_time:.3f} s against {peer_time:.3f} s, {peer_time / our_time:.1f}x; {differing} bytes differ;"
        f" the peer reads our k projection with an error of {error:.4f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nvfp4", type=Path, help="the command")
    parser.add_argument("--dtype", nargs="+", choices=["bfloat16", "float16", "float32"], default=["bfloat16"])
    parser.add_argument("--recipe", nargs="+", choices=FLAGS, default=list(FLAGS))
    parser.add_argument("--rounds", type=int, default=3, help="the best is reported")
    parser.add_argument("--shrink", type=int, default=1, help="divides the number of rows")
    args = parser.parse_args()

    torch.manual_seed(0)
    shapes = {f"layers.0.{name}.weight": (rows // args.shrink, columns) for name, (rows, columns) in SHAPES.items()}
    weights = {name: 0.02 * torch.randn(shape) for name, shape in shapes.items()}
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "source.safetensors"
        for dtype in args.dtype:
            print(f"{dtype}, {sum(map(torch.numel, weights.values())):,} weights, {torch.get_num_threads()} threads")
            save_file({name: weight.to(getattr(torch, dtype)) for name, weight in weights.items()}, source)
            for recipe in args.recipe:
                compare(args.nvfp4, recipe, source, args.rounds)


if __name__ == "__main__":
    main()
