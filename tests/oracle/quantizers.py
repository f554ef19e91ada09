"""The tensors that comfy-kitchen's eager back end and ModelOpt make of one layer, and their own reading of them."""

import json

import comfy_kitchen
import torch
from comfy_kitchen.tensor import TensorCoreConvRotW4A4Layout, TensorCoreNVFP4Layout

FLAGS = {"comfy": [], "convrot": ["--algo", "convrot_w4a4"], "modelopt": ["--layout", "modelopt"]}


def declaration(**config):
    return torch.tensor(list(json.dumps(config).encode()), dtype=torch.uint8)


def quantize(recipe, weight):
    """Returns the layer's tensors, by suffix."""
    if recipe == "modelopt":
        from modelopt_cpu import NVFP4QTensor

        packed, scale, global_scale = NVFP4QTensor.quantize(weight, 16)
        return {"weight": packed._quantized_data, "weight_scale": scale, "weight_scale_2": global_scale}
    with comfy_kitchen.use_backend("eager"):
        if recipe == "convrot":
            codes, params = TensorCoreConvRotW4A4Layout.quantize(weight, convrot_groupsize=256, linear_dtype="int4")
            config = declaration(format="convrot_w4a4", convrot_groupsize=256, linear_dtype="int4")
            return {"weight": codes, "weight_scale": params.scale, "comfy_quant": config}
        codes, params = TensorCoreNVFP4Layout.quantize(weight)
        scales = {"weight_scale": params.block_scale, "weight_scale_2": params.scale}
        return {"weight": codes, **scales, "comfy_quant": declaration(format="nvfp4")}


def relative_error(recipe, tensors, weight):
    codes, scale, global_scale = tensors["weight"], tensors["weight_scale"], tensors.get("weight_scale_2")
    if recipe == "modelopt":
        from modelopt_cpu import NVFP4QTensor

        read = NVFP4QTensor(weight.shape, torch.float32, codes).dequantize(
            torch.float32, scale=scale, double_scale=global_scale, block_sizes={-1: 16}
        )
    else:
        with comfy_kitchen.use_backend("eager"):
            if recipe == "convrot":
                params = TensorCoreConvRotW4A4Layout.Params(scale, torch.float32, weight.shape)
                read = TensorCoreConvRotW4A4Layout.dequantize(codes, params)
            else:
                read = comfy_kitchen.dequantize_nvfp4(codes, global_scale, scale, torch.float32)
    difference = read[: weight.shape[0], : weight.shape[1]] - weight.float()
    return float(difference.double().norm() / weight.double().norm())


def differing_bytes(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    return int((ours.reshape(-1).view(torch.uint8) != theirs.reshape(-1).view(torch.uint8)).sum())
