"""Trains the demo model from nothing and exports it. Run it again to resume."""

import argparse
from pathlib import Path

import torch

import check
import export
import latents
import pipeline
import tokenizer
import train_transformer
import train_vae
import transformer
import vae
from training import load_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="folder for checkpoints, cached latents and the unquantized model")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "model", help="folder for the NVFP4 model")
    args = parser.parse_args()
    work: Path = args.work
    work.mkdir(parents=True, exist_ok=True)
    torch.set_flush_denormal(True)  # sharp attention makes many denormals, which are slow

    train_vae.run(work / "vae.pt")
    vae_weights = load_weights(work / "vae.pt")
    dataset = latents.cached(vae_weights, work / "latents.pt")
    train_transformer.run(dataset, work / "transformer.pt", work / "finished.pt")
    transformer_weights = load_weights(work / "finished.pt")

    text_tokenizer = tokenizer.build()
    pipe = pipeline.assemble(
        transformer.full_model(transformer_weights, tokenizer.meanings(text_tokenizer)),
        vae.full_model(vae_weights, dataset.mean, dataset.std),
        text_tokenizer,
    )
    export.write_unquantized(pipe, work / "unquantized")
    check.run(work / "unquantized", vae_weights, transformer_weights)
    export.write_quantized(work / "unquantized", args.out)


if __name__ == "__main__":
    main()
