"""Tiny Cosmos3 folders: the real architectures and layouts, with random weights and awkward sizes."""

import json
import shutil
from pathlib import Path

import modelopt_cpu
import torch
from diffusers import (
    AutoencoderKLWan,
    Cosmos3OmniPipeline,
    Cosmos3OmniTransformer,
    FlowMatchEulerDiscreteScheduler,
    UniPCMultistepScheduler,
)
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
DISTILLED_SIGMAS = [1.0, 0.9375, 5 / 6, 0.625]

TURNS = "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
QWEN_CHAT = TURNS + "{{ '<|im_start|>assistant\\n' }}"
EMPTY_SYSTEM_TURN = "{% if messages[0].role != 'system' %}{{ '<|im_start|>system\\n<|im_end|>\\n' }}{% endif %}"
EDGE_CHAT = "{{ '\\n' }}" + EMPTY_SYSTEM_TURN + TURNS + "{{ '<|im_start|>assistant\\n<think>\\n' }}"

COMMON = {"num_hidden_layers": 2, "vocab_size": 1024, "hidden_size": 48, "intermediate_size": 144}
WAN22 = {"z_dim": 48, "base_dim": 4, "decoder_base_dim": 5, "is_residual": True, "patch_size": 2, "in_channels": 12}
WAN22 |= {"out_channels": 12, "scale_factor_spatial": 16, "num_res_blocks": 1}
WAN21 = {"z_dim": 16, "base_dim": 4, "num_res_blocks": 2}

MODELS = {
    "nano": {
        "transformer": {"num_attention_heads": 2, "num_key_value_heads": 1, "sound_gen": True, "sound_dim": 16},
        "vae": WAN22,
        "tokenizer": "qwen2-pair",
        "layout": "awq",
    },
    "edge": {
        "transformer": {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 64, "hidden_act": "relu2"}
        | {"rope_axes_dim": [12, 10, 10], "rope_theta": 1e8, "rms_norm_eps": 1e-5, "qk_norm_for_text": False}
        | {"use_und_k_norm_for_gen": True, "action_gen": True, "action_dim": 4, "num_embodiment_domains": 2},
        "vae": WAN22 | {"dim_mult": [2, 4, 2, 2]},
        "tokenizer": "tekken",
        "layout": "sharded",
        "index": {"default_use_system_prompt": False, "use_native_flow_schedule": True},
    },
    "super": {
        "transformer": {"num_attention_heads": 8, "num_key_value_heads": 2, "head_dim": 32, "attention_bias": True}
        | {"rope_scaling": {"mrope_section": [6, 5, 5]}, "latent_channel": 16, "patch_latent_dim": 64}
        | {"enable_fps_modulation": False, "unified_3d_mrope_reset_spatial_ids": False},
        "vae": WAN21,
        "tokenizer": "qwen2",
        "layout": "blockwise",
    },
    "distilled": {
        "transformer": {"num_attention_heads": 1, "num_key_value_heads": 1, "hidden_size": 64, "base_fps": 16},
        "vae": WAN22,
        "tokenizer": "qwen2",
        "layout": "exported",
        "distilled": True,
    },
}


def shipped_scheduler(**changes):
    """The scheduler of NVIDIA's folders."""
    settings = {"prediction_type": "flow_prediction", "use_flow_sigmas": True, "use_karras_sigmas": True}
    return UniPCMultistepScheduler(**settings | {"sigma_min": 0.147, "sigma_max": 200.0} | changes)


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def randomize(module):
    """Norm weights and biases too, at scales that let every branch matter."""
    for name, parameter in module.named_parameters():
        if "gamma" in name or "norm" in name:
            parameter.data.normal_(1, 0.2)
        elif parameter.ndim == 1:
            parameter.data.normal_(0, 0.1)
        else:
            parameter.data.normal_(0, 1 if "embed_tokens" in name else 0.8 * parameter[0].numel() ** -0.5)
    return module


def in_bf16(module):
    """Rounds parameters only, since a BF16 table of RoPE frequencies is another model."""
    for parameter in module.parameters():
        parameter.data = parameter.data.bfloat16()
    return module


def assemble(folder, transformer, scheduler):
    index = json.loads((folder / "model_index.json").read_text())
    pipeline = Cosmos3OmniPipeline(
        transformer,
        AutoTokenizer.from_pretrained(folder / "text_tokenizer"),
        AutoencoderKLWan.from_pretrained(folder / "vae"),
        scheduler,
        enable_safety_checker=False,
        **{key: value for key, value in index.items() if not key.startswith("_")},
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def write_shards(folder, tensors):
    """In all three plain types."""
    types = [torch.bfloat16, torch.float16, torch.float32]
    files = {name: f"diffusion_pytorch_model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(tensors)}
    tensors = {name: t.to(types[i % 3]) if "layers" in name else t for i, (name, t) in enumerate(tensors.items())}
    for file in set(files.values()):
        save_file({name: value for name, value in tensors.items() if files[name] == file}, folder / file)
    write_json(folder / "diffusion_pytorch_model.safetensors.index.json", {"metadata": {}, "weight_map": files})


def write_transformer(folder, spec):
    model = in_bf16(randomize(Cosmos3OmniTransformer(**COMMON | spec["transformer"])))
    config = json.loads(model.to_json_string())
    pipeline = assemble(folder, model, shipped_scheduler())

    def calibrate(_):
        pipeline("a calibration clip", num_frames=5, height=64, width=64, num_inference_steps=2, output_type="latent")

    out = folder / ("transformer/transformer" if spec["layout"] == "blockwise" else "transformer")
    out.mkdir(parents=True)
    file = out / "diffusion_pytorch_model.safetensors"
    if spec["layout"] == "awq":
        save_file(modelopt_cpu.awq_state_dict(model, calibrate), file)
    elif spec["layout"] == "exported":
        tensors, config["quantization_config"] = modelopt_cpu.exported(model, calibrate)
        save_file(tensors, file)
    elif spec["layout"] == "blockwise":
        save_file(modelopt_cpu.blockwise(model), out / "model.safetensors")
    else:
        write_shards(out, model.state_dict())
    write_json(out / "config.json", config)


def write_model(folder, spec):
    write_json(folder / "model_index.json", {"_class_name": "Cosmos3OmniPipeline", **spec.get("index", {})})
    tokenizer = folder / "text_tokenizer"
    shutil.copytree(FIXTURES / "tokenizer" / spec["tokenizer"], tokenizer, ignore=shutil.ignore_patterns("expected.*"))
    (tokenizer / "chat_template.jinja").write_text(EDGE_CHAT if spec["tokenizer"] == "tekken" else QWEN_CHAT)

    channels = spec["vae"]["z_dim"]
    means, deviations = (torch.randn(channels) / 4).tolist(), (torch.rand(channels) + 0.4).tolist()
    vae = AutoencoderKLWan(**spec["vae"], latents_mean=means, latents_std=deviations)
    in_bf16(randomize(vae)).save_pretrained(folder / "vae")

    if spec.get("distilled"):
        FlowMatchEulerDiscreteScheduler(stochastic_sampling=True).save_pretrained(folder / "scheduler")
        modular = {"_class_name": "Cosmos3DistilledModularPipeline", "is_distilled": True}
        write_json(folder / "modular_model_index.json", modular | {"distilled_sigmas": DISTILLED_SIGMAS})
    else:
        shipped_scheduler().save_pretrained(folder / "scheduler")
    write_transformer(folder, spec)


def load_transformer(folder):
    """In F32, from what is on disk."""
    config_file = next((folder / "transformer").rglob("config.json"))
    config = json.loads(config_file.read_text())
    config.pop("quantization_config", None)
    model = Cosmos3OmniTransformer.from_config(config).eval()
    tensors = {name: t for file in config_file.parent.glob("*.safetensors") for name, t in load_file(file).items()}
    modelopt_cpu.load_dequantized(model, tensors)
    return model
