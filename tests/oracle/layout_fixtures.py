"""Writes tests/fixtures/layouts: layers quantized by the real comfy-kitchen and ModelOpt, beside their own F32 reading.

Each folder has a checkpoint, and `expected`, a safetensors file with each layer's W times its AWQ vector.
"""

import copy
import json
import shutil
from pathlib import Path

import torch
from comfy_kitchen import tensor as kitchen
from diffusers import ConfigMixin, ModelMixin
from modelopt_cpu import NVFP4QTensor, export_hf_checkpoint, mtq
from safetensors.torch import load_file, save_file

# isort: split
from modelopt.torch.export.diffusers_utils import swizzle_nvfp4_scales
from modelopt.torch.quantization.qtensor import FP8QTensor

ROOT = Path(__file__).parents[1] / "fixtures" / "layouts"


def random_weight(rows, columns):
    """Rows and columns differ in size, so that a misplaced scale shows."""
    return (torch.randn(rows, columns) * torch.randn(rows, 1).exp() * torch.randn(columns).exp()).bfloat16().float()


def write(name, tensors, expected, metadata=None):
    (ROOT / name).mkdir(parents=True, exist_ok=True)
    if tensors:
        save_file({key: value.contiguous() for key, value in tensors.items()}, ROOT / name / "w.safetensors", metadata)
    save_file({key: value.contiguous() for key, value in expected.items()}, ROOT / name / "expected")


def comfy():
    nvfp4, int8, int4 = kitchen.TensorCoreNVFP4Layout, kitchen.TensorWiseINT8Layout, kitchen.TensorCoreConvRotW4A4Layout
    fp8, rotated = kitchen.TensorCoreFP8Layout, {"per_channel": True, "convrot": True}
    layers = {
        "nvfp4": ((128, 64), nvfp4, {}, {"format": "nvfp4"}),
        "padded": ((130, 72), nvfp4, {}, {"format": "nvfp4"}),
        "awq": ((5, 144), nvfp4, {}, {"format": "nvfp4", "full_precision_matrix_mult": True}),
        "int8": ((7, 37), int8, {}, {"format": "int8_tensorwise"}),
        "int8_rows": ((7, 37), int8, {"per_channel": True}, {"format": "int8_tensorwise"}),
        "int8_rotated": ((5, 512), int8, rotated, {"format": "int8_tensorwise", "convrot": True}),
        "int8_nested": (
            (5, 128),
            int8,
            rotated | {"convrot_groupsize": 64},
            {"format": "int8_tensorwise", "params": {"convrot": True, "convrot_groupsize": 64}},
        ),
        "int4": ((5, 512), int4, {}, {"format": "convrot_w4a4", "convrot_groupsize": 256, "linear_dtype": "int4"}),
        "int4_by_16": ((3, 64), int4, {"convrot_groupsize": 16}, {"format": "convrot_w4a4", "convrot_groupsize": 16}),
        "e4m3": ((7, 37), fp8, {"dtype": torch.float8_e4m3fn}, {"format": "float8_e4m3fn"}),
        "e5m2": ((7, 37), fp8, {"dtype": torch.float8_e5m2}, {"format": "float8_e5m2"}),
    }
    tensors, expected, declarations = {}, {}, {}
    for name, ((rows, columns), layout, options, declarations[name]) in layers.items():
        codes, params = layout.quantize(random_weight(rows, columns), **options)
        tensors |= {f"{name}.weight{key}": value for key, value in layout.state_dict_tensors(codes, params).items()}
        expected[name] = layout.dequantize(codes, params)[:rows, :columns]
    tensors["padded.input_scale"] = torch.tensor(0.125)
    tensors["e4m3.input_scale"] = torch.tensor(0.25)
    tensors["awq.pre_quant_scale"] = (torch.rand(144) + 0.5).bfloat16()
    expected["awq"] = expected["awq"] * tensors["awq.pre_quant_scale"].float()

    def declared(name, value):
        return {f"{name}.comfy_quant": torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)}

    by_tensor = dict(tensors)
    for name, value in declarations.items():
        by_tensor |= declared(name, value)
    write("comfy", by_tensor, expected)
    header = json.dumps({"format_version": "1.0", "layers": declarations | {"int8": "int8_tensorwise"}})
    outranked = declared("int8_rotated", {"format": "int8_tensorwise"})
    write("comfy-header", tensors | outranked, expected, {"_quantization_metadata": header})
    only_nvfp4 = {key: value for key, value in tensors.items() if key.startswith("nvfp4.")}
    write("comfy-undeclared", only_nvfp4, {"nvfp4": expected["nvfp4"]})

    legacy = {
        "scaled_fp8": torch.zeros(2, dtype=torch.float8_e4m3fn),
        "scaled.weight": tensors["e4m3.weight"],
        "scaled.scale_weight": tensors["e4m3.weight_scale"],
        "scaled.scale_input": tensors["e4m3.input_scale"],
        "cast.weight": tensors["e5m2.weight"],
    }
    write("comfy-legacy", legacy, {"scaled": expected["e4m3"], "cast": tensors["e5m2.weight"].float()})


class Layers(ModelMixin, ConfigMixin):
    config_name = "config.json"

    def __init__(self, shapes):
        super().__init__()
        self.register_to_config(shapes=shapes)
        for name, (rows, columns) in shapes.items():
            self.add_module(name, torch.nn.Linear(columns, rows, bias=False))
            self.get_submodule(name).weight.data = random_weight(rows, columns)

    def calibrate(self):
        for layer in self.children():
            layer(torch.randn(4, layer.in_features))


def quantized(shapes, recipe):
    model = Layers(shapes)
    mtq.quantize(model, copy.deepcopy(recipe), Layers.calibrate)
    return model


def export(model, name, **options):
    export_hf_checkpoint(copy.deepcopy(model), export_dir=ROOT / name, **options)
    return load_file(next((ROOT / name).glob("*.safetensors")))


def read_nvfp4(tensors, name, shape, scale="weight_scale", double_scale="weight_scale_2"):
    return NVFP4QTensor(torch.Size(shape), torch.float32, tensors[f"{name}.weight"]).dequantize(
        torch.float32,
        scale=tensors[f"{name}.{scale}"],
        double_scale=tensors[f"{name}.{double_scale}"],
        block_sizes={-1: 16},
    )


def modelopt_nvfp4():
    whole, awkward = {"a": (128, 64)}, {"a": (128, 64), "b": (21, 48)}
    for size, shapes, variants in [
        ("whole", whole, {"swizzled": {"enable_swizzle_layout": True, "enable_layerwise_quant_metadata": True}}),
        (
            "awkward",
            awkward,
            {
                "padded": {"padding_strategy": "row_col"},
                "swizzled": {"padding_strategy": "row", "enable_swizzle_layout": True},
            },
        ),
    ]:
        model = quantized(shapes, mtq.NVFP4_DEFAULT_CFG)
        plain = export(model, f"modelopt-{size}")
        expected = {name: read_nvfp4(plain, name, shape) for name, shape in shapes.items()}
        write(f"modelopt-{size}", None, expected)
        for variant, options in variants.items():
            export(model, f"modelopt-{size}-{variant}", **options)
            write(f"modelopt-{size}-{variant}", None, expected)

    # TensorRT-LLM needs a GPU, so ModelOpt's swizzle stands in for it. ModelOpt's reader of that form gives the result.
    flat = {
        "b.weight": plain["b.weight"],
        "b.weight_quantizer._scale": swizzle_nvfp4_scales(plain)["b.weight_scale"].view(torch.uint8).flatten(),
        "b.weight_quantizer._double_scale": plain["b.weight_scale_2"],
    }
    names = ("weight_quantizer._scale", "weight_quantizer._double_scale")
    write("modelopt-tensorrt", flat, {"b": read_nvfp4(flat, "b", awkward["b"], *names)})


def modelopt_fp8():
    for name, shape, recipe, block_sizes in [
        ("tensor", (7, 48), mtq.FP8_DEFAULT_CFG, None),
        ("rows", (7, 48), mtq.FP8_PER_CHANNEL_PER_TOKEN_CFG, None),
        ("tiles", (130, 136), mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG, {-1: 128, -2: 128}),
    ]:
        model = quantized({"a": shape}, recipe)
        exported = export(model, f"fp8-{name}-export")
        mtq.compress(model)
        state = {key: value.data.clone() for key, value in model.state_dict().items()}
        form = state["a.weight_quantizer._scale"].shape
        for folder, tensors, scale in [
            (f"fp8-{name}-export", exported, exported["a.weight_scale"].reshape(form)),
            (f"fp8-{name}-state", state, state["a.weight_quantizer._scale"]),
        ]:
            codes = FP8QTensor(torch.Size(shape), torch.float32, tensors["a.weight"])
            expected = codes.dequantize(torch.float32, scale=scale, block_sizes=block_sizes)
            write(folder, state if tensors is state else None, {"a": expected})


if __name__ == "__main__":
    shutil.rmtree(ROOT, ignore_errors=True)
    torch.manual_seed(6)
    comfy()
    modelopt_nvfp4()
    modelopt_fp8()
