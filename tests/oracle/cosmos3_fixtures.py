"""Writes tests/fixtures/cosmos3: tiny models, and what diffusers makes with them in F32 and loses in BF16."""

import math
import shutil

import cosmos3_models as models
import numpy as np
import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from diffusers.modular_pipelines.cosmos.modular_blocks_cosmos3_distilled import Cosmos3DistilledBlocks
from safetensors.torch import save_file

OUT = models.FIXTURES / "cosmos3"
CLIP = {"negative_prompt": "", "width": 48, "height": 32, "fps": 24, "frames": 5, "steps": 4, "guidance": 4.0}
CLIP |= {"schedule": "auto", "shift": 0.0, "options": ""}
JSON_PROMPT = '{"subject": "caf\\u00e9 \\"cat\\"", "count": 12}'

CASES = {
    "nano-video": {"model": "nano", "prompt": "A corgi astronaut...", "negative_prompt": "blurry", "frames": 13},
    "nano-image": {"model": "nano", "prompt": "Un cafe\u0301 \u732b \U0001f415 1080p", "frames": 1, "height": 80},
    "nano-flow": {"model": "nano", "prompt": JSON_PROMPT, "fps": 30, "shift": 5.0, "steps": 6},
    "nano-bare": {"model": "nano", "prompt": "", "guidance": 1.0, "steps": 1}
    | {"options": "system-prompt=false,clip-sentences=false"},
    "edge-video": {"model": "edge", "prompt": "A robot arm.", "schedule": "native", "shift": 3.0, "frames": 9},
    "edge-image": {"model": "edge", "prompt": "A cube", "frames": 1, "options": "system-prompt=true", "width": 16},
    "edge-long-prompt": {"model": "edge", "prompt": "".join(str(i * i) for i in range(800)), "frames": 1, "steps": 1},
    "super-video": {"model": "super", "prompt": "Rain in the city", "fps": 10, "frames": 9, "width": 40, "height": 24},
    "distilled-video": {"model": "distilled", "prompt": "A fox at night", "guidance": 1.0},
}


def scheduler_for(schedule, shift):
    shifted = schedule != "karras" and shift > 0
    return models.shipped_scheduler(use_karras_sigmas=not shifted, flow_shift=shift or 1.0)


def build_pipeline(case, bf16):
    folder = OUT / case["model"]
    transformer = models.load_transformer(folder)
    if bf16:
        models.in_bf16(transformer).time_embedder.float()  # as diffusers loads it
    pipeline = models.assemble(folder, transformer, scheduler_for(case["schedule"], case["shift"]))
    if bf16:
        models.in_bf16(pipeline.vae)
    if not models.MODELS[case["model"]].get("distilled"):
        return pipeline
    modular = Cosmos3DistilledBlocks().init_pipeline()
    modular.update_components(
        **{name: getattr(pipeline, name) for name in ("transformer", "text_tokenizer", "vae")},
        scheduler=FlowMatchEulerDiscreteScheduler.from_pretrained(folder / "scheduler"),
        distilled_sigmas=models.DISTILLED_SIGMAS,
    )
    modular.disable_safety_checker()
    return modular


def record_passes(pipeline):
    """The list fills with the arguments and the result of each call of the transformer."""
    passes = []
    pipeline.transformer.register_forward_hook(
        lambda _, __, kwargs, out: passes.append((kwargs, out)), with_kwargs=True
    )
    return passes


def run(pipeline, case):
    """Returns the waypoints, and the arguments of the first pass."""
    passes, decodes = record_passes(pipeline), []
    decode = pipeline.vae.decode
    pipeline.vae.decode = lambda z, **kwargs: decodes.append(z) or decode(z, **kwargs)

    arguments = {key: case[key] for key in ("prompt", "width", "height")}
    arguments |= {"num_frames": case["frames"], "fps": float(case["fps"]), "output_type": "pt"}
    arguments |= {"generator": torch.Generator("cpu").manual_seed(case["seed"])}
    options = {key: value == "true" for key, value in (o.split("=") for o in case["options"].split(",") if o)}
    if "system-prompt" in options:
        arguments["use_system_prompt"] = options["system-prompt"]
    arguments |= dict.fromkeys(
        ("add_resolution_template", "add_duration_template"), options.get("clip-sentences", True)
    )
    if models.MODELS[case["model"]].get("distilled"):
        video = pipeline(**arguments, output="videos")
    else:
        arguments |= {"num_inference_steps": case["steps"], "guidance_scale": case["guidance"]}
        video = pipeline(**arguments, negative_prompt=case["negative_prompt"]).video

    first, out = passes[0]
    waypoints = {
        "ids": first["input_ids"].int(),
        "timestep": first["vision_timesteps"][:1].float(),
        "noise": channels_last(first["vision_tokens"][0]),
        "velocity": channels_last(out[0][0]),
        "decoder_input": decodes[0],
        "frames": (video.float().permute(0, 2, 3, 1) * 255).round().to(torch.uint8).contiguous(),
    }
    if case["guidance"] != 1:
        waypoints["negative_ids"] = passes[1][0]["input_ids"].int()
    return waypoints, first


def channels_last(tensor):
    return tensor[0].float().permute(1, 2, 3, 0).contiguous()


def relative_error(got, want):
    return ((got.float() - want).norm() / want.norm()).item()


def record(name, case):
    exact, rough = build_pipeline(case, bf16=False), build_pipeline(case, bf16=True)
    waypoints, first_pass = run(exact, case)
    rough_frames = run(rough, case)[0]["frames"]

    z = waypoints.pop("decoder_input")
    waypoints["latents"] = (channels_last(z) - torch.tensor(exact.vae.config.latents_mean)) / torch.tensor(
        exact.vae.config.latents_std
    )
    waypoints["pictures"] = channels_last(exact.vae.decode(z).sample)
    save_file(waypoints, OUT / "cases" / f"{name}.safetensors")

    first_pass["vision_tokens"] = [first_pass["vision_tokens"][0].bfloat16()]
    worst = (rough_frames.float() - waypoints["frames"].float()).square().mean((1, 2, 3)).max().item()
    return case | {
        "bf16_velocity_error": relative_error(
            channels_last(rough.transformer(**first_pass)[0][0]), waypoints["velocity"]
        ),
        "bf16_pictures_error": relative_error(
            channels_last(rough.vae.decode(z.bfloat16()).sample), waypoints["pictures"]
        ),
        "bf16_frames_db": 10 * math.log10(255**2 / worst),
    }


def record_many_tokens():
    """A first pass over more video tokens than one chunk holds. Only every seventh row and column is kept."""
    pipeline = build_pipeline(CLIP | CASES["nano-video"], bf16=False)
    pipeline._encode_video = lambda _: torch.zeros(1, 48, 5, 58, 58)  # only its shape is used
    passes = record_passes(pipeline)
    generator = torch.Generator("cpu").manual_seed(0)
    size = {"width": 928, "height": 928, "num_frames": 17}
    pipeline("A corgi", **size, num_inference_steps=1, guidance_scale=1.0, generator=generator, output_type="latent")
    first, out = passes[0]
    waypoints = {"ids": first["input_ids"].int(), "timestep": first["vision_timesteps"][:1].float()}
    waypoints["velocity"] = channels_last(out[0][0])[:, 1::7, 1::7].contiguous()
    save_file(waypoints, OUT / "cases" / "many-tokens.safetensors")


def record_sampling():
    """Noise, and for each grid its sigmas, its timesteps and where a toy velocity field leads."""
    tensors = {}
    for seed, counts in {0: [64], 7: [16, 37], 2**40 + 5: [5, 4, 100, 3]}.items():
        generator = torch.Generator("cpu").manual_seed(seed)
        for i, count in enumerate(counts):
            tensors[f"noise/{seed}/{i}"] = torch.randn(count, generator=generator)
    for grid, shift in (("karras", 0), ("flow", 1), ("flow", 10), ("native", 1), ("native", 3)):
        for steps in (1, 2, 3, 9, 35, 111):
            scheduler = scheduler_for(grid, shift)
            native = np.linspace(1.0 - 1.0 / 1000, 0.0, steps + 1)[:-1]
            scheduler.set_timesteps(steps, sigmas=native if grid == "native" else None)
            scheduler.set_begin_index(0)
            x = torch.linspace(-1, 1, 8)[None]
            for t in scheduler.timesteps:
                x = scheduler.step(0.5 * x + math.sin(t / 200), t, x).prev_sample
            tensors[f"grid/{grid}/{shift}/{steps}"] = torch.cat([scheduler.sigmas, scheduler.timesteps.float(), x[0]])
    save_file(tensors, OUT / "sampling.safetensors")


def main():
    shutil.rmtree(OUT, ignore_errors=True)
    (OUT / "cases").mkdir(parents=True)
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    for name, spec in models.MODELS.items():
        models.write_model(OUT / name, spec)
    cases = {name: record(name, CLIP | {"seed": seed} | case) for seed, (name, case) in enumerate(CASES.items())}
    models.write_json(OUT / "cases.json", cases)
    record_many_tokens()
    record_sampling()


if __name__ == "__main__":
    main()
