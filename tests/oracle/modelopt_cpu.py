"""NVFP4 checkpoints written by the real ModelOpt, on a CPU."""

import copy
import json
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file

torch.jit.script = lambda function, *_, **__: function  # ModelOpt does not import with this torch otherwise

import modelopt.torch.quantization as mtq  # noqa: E402
from modelopt.torch.export import export_hf_checkpoint  # noqa: E402
from modelopt.torch.quantization.nn.modules import tensor_quantizer  # noqa: E402
from modelopt.torch.quantization.qtensor import NVFP4QTensor  # noqa: E402

NAMINGS = [
    ("weight", "weight_quantizer._scale", "weight_quantizer._double_scale"),
    ("weight", "weight_scale", "weight_scale_2"),
    ("weight_packed", "weight_block_scale", "weight_global_scale"),
]


def fake_quantize(inputs, block_size, *_):
    """Stands in for the CUDA kernel that calibration uses."""
    packed, scale, double_scale = NVFP4QTensor.quantize(inputs, block_size)
    return packed.dequantize(inputs.dtype, scale=scale, double_scale=double_scale, block_sizes={-1: block_size})


tensor_quantizer.dynamic_block_quant = fake_quantize


def awq_state_dict(model, calibrate):
    """Weight-only, with an AWQ vector for each layer."""
    config = copy.deepcopy(mtq.NVFP4_AWQ_LITE_CFG)
    config["quant_cfg"].append({"quantizer_name": "*input_quantizer", "enable": False})
    mtq.quantize(model, config, calibrate)
    mtq.compress(model)
    return {name: value.data.clone() for name, value in model.state_dict().items()}


def exported(model, calibrate):
    """W4A4. Returns the tensors, and the quantization_config."""
    config = copy.deepcopy(mtq.NVFP4_DEFAULT_CFG)
    for name in ("proj_in", "proj_out", "time_embedder"):
        config["quant_cfg"].append({"quantizer_name": f"{name}*", "enable": False})
    mtq.quantize(model, config, calibrate)
    with tempfile.TemporaryDirectory() as folder:
        export_hf_checkpoint(model, export_dir=folder)
        tensors = {name: value.clone() for name, value in load_file(next(Path(folder).rglob("*.safetensors"))).items()}
        return tensors, json.loads(next(Path(folder).rglob("config.json")).read_text())["quantization_config"]


def blockwise(model):
    """Only the MLPs, under the names of the Blockwise repositories."""
    tensors = dict(model.state_dict())
    for name in [name for name in tensors if ".mlp" in name]:
        packed, scale, double_scale = NVFP4QTensor.quantize(tensors.pop(name), 16)
        for suffix, value in zip(NAMINGS[2], (packed._quantized_data, scale, double_scale.reshape(1)), strict=True):
            tensors[name.removesuffix("weight") + suffix] = value
    return tensors


def load_dequantized(model, tensors):
    """Fills a plain F32 model with ModelOpt's own reading of the tensors, and scales inputs by the AWQ vectors."""
    plain = {name: tensors[name].float() for name in model.state_dict() if name in tensors}
    for layer, module in model.named_modules():
        for codes, scale, double_scale in ([tensors.get(f"{layer}.{part}") for part in parts] for parts in NAMINGS):
            if scale is not None:
                plain[f"{layer}.weight"] = NVFP4QTensor(module.weight.shape, torch.float32, codes).dequantize(
                    torch.float32, scale=scale, double_scale=double_scale, block_sizes={-1: 16}
                )
        for part in ("input_quantizer._pre_quant_scale", "pre_quant_scale"):
            if (vector := tensors.get(f"{layer}.{part}")) is not None:
                module.register_forward_pre_hook(
                    lambda _, inputs, vector=vector: inputs[0] * vector.to(inputs[0].dtype)
                )
    model.load_state_dict(plain)
