"""Writes the model folders: the unquantized one, which diffusers runs, and the NVFP4 one, which is bundled."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from unittest.mock import patch

import torch
from diffusers import Cosmos3OmniPipeline
from safetensors.torch import load_file, save
from torch import Tensor

from clips import Format
from prompts import KNOWN_WORDS

STEPS = 12
GUIDANCE = 1.0  # the model follows its prompt unaided, and guidance now and then doubles a shape
BLOCK = 16
WEIGHTS_FILE = "diffusion_pytorch_model.safetensors"


def quantize(name: str, weight: Tensor) -> dict[str, Tensor]:
    with patch("torch.jit.script", lambda function: function, create=True):  # ModelOpt imports this removed name
        from modelopt.torch.quantization.qtensor import NVFP4QTensor

    packed, scale, global_scale = NVFP4QTensor.quantize(weight, BLOCK)
    return {name: packed._quantized_data, f"{name}_scale": scale, f"{name}_scale_2": global_scale}


def write_json(path: Path, content: dict[str, object]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    content = save(tensors, {"format": "pt"})
    path.unlink()  # safetensors creates files that only their owner can read
    path.write_bytes(content)


def write_unquantized(pipe: Cosmos3OmniPipeline, folder: Path) -> None:
    pipe.save_pretrained(folder)
    for part in ("transformer", "vae"):
        path = folder / part / WEIGHTS_FILE
        write_tensors(path, {name: tensor.to(torch.bfloat16) for name, tensor in load_file(path).items()})
    form = Format()
    size = {"width": form.width, "height": form.height, "fps": form.fps, "num_frames": form.frames}
    defaults = {**size, "steps": STEPS, "guidance": GUIDANCE, "control_guidance": 1.0, "window": form.frames}
    write_json(folder / "nvfp4.json", {"version": 1, "defaults": defaults, "known_words": list(KNOWN_WORDS)})


def write_quantized(unquantized: Path, folder: Path) -> None:
    shutil.copytree(unquantized, folder, dirs_exist_ok=True)
    path = folder / "transformer" / WEIGHTS_FILE
    tensors: dict[str, Tensor] = {}
    for name, tensor in load_file(unquantized / "transformer" / WEIGHTS_FILE).items():
        tensors |= quantize(name, tensor) if name.startswith("layers.") and tensor.dim() == 2 else {name: tensor}
    write_tensors(path, tensors)

    config = json.loads(path.with_name("config.json").read_text())
    weights = {"dynamic": False, "num_bits": 4, "type": "float", "group_size": BLOCK}
    config["quantization_config"] = {
        "config_groups": {"group_0": {"weights": weights, "targets": ["Linear"]}},
        "ignore": ["embed_tokens", "lm_head", "proj_in", "proj_out", "time_embedder*"],
        "quant_algo": "W4A16_NVFP4",
        "group_size": BLOCK,
        "producer": {"name": "modelopt", "version": version("nvidia-modelopt")},
        "quant_method": "modelopt",
    }
    write_json(path.with_name("config.json"), config)
