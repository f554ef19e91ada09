"""Makes one Cosmos3-Edge clip with gst-launch-1.0 and one with diffusers, each in a new process that loads from files.

Both are timed from outside, by the lines that they print. The first step starts when the transformer starts on the
noisy video. We have run the text tower by then, which diffusers does inside each step.
"""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from table import Ratio, print_table

HERE = Path(__file__).resolve().parent

# real_size/large_tokenizer.py has these words.
PROMPT = "A red fox trots through fresh snow in a pine forest at dawn, while the camera follows it from the side."
NEGATIVE_PROMPT = "blurry, distorted, low quality"
GUIDANCE, FPS = 6, 24

MOMENTS = ["loaded", "denoising", "stepped", "decoding", "decoded"]


@dataclass
class Outcome:
    moments: dict = field(default_factory=dict)  # seconds from the start of the process to the first of each
    tokens: set = field(default_factory=set)  # of the prompt and the negative prompt
    peak: int = 0  # resident bytes, with mapped files
    anonymous_peak: int = 0  # without them; sampled
    read: int = 0  # bytes from the disk
    log: str = ""


def checkpoint(folder, *options):
    """Writes it if need be."""
    if not (folder / "model_index.json").exists():
        writer = HERE.parent / "real_size/write_checkpoint.py"
        subprocess.run([sys.executable, writer, "edge", folder, *options], check=True)
    return folder


@contextmanager
def warm_cache(*folders):
    """Locks the files in the page cache, since some hosts drop idle pages within seconds. That takes root."""
    subprocess.run(["vmtouch", "-qt", *folders], check=True)
    with subprocess.Popen(["stdbuf", "-oL", "vmtouch", "-l", *folders], stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            print("The files are not locked in memory: check that nothing is read from the disk.", flush=True)
        try:
            yield
        finally:
            holder.terminate()


def sample_memory(pid, outcome, ended):
    while not ended.wait(0.1):
        found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        outcome.anonymous_peak = max(outcome.anonymous_peak, 1024 * int(found[1]) if found else 0)


def watch(command, environment, patterns, last):
    """Notes when each of MOMENTS' patterns first matches a line, up to the `last` one. Returns the lines too."""
    outcome, lines, ended = Outcome(), [], threading.Event()
    with tempfile.TemporaryFile("w+") as log:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=os.environ | environment, text=True)
        sampler = threading.Thread(target=sample_memory, args=(process.pid, outcome, ended), daemon=True)
        sampler.start()
        for line in process.stdout:
            lines.append(line)
            for moment, pattern in zip(MOMENTS, patterns, strict=True):
                if re.search(pattern, line):
                    outcome.moments.setdefault(moment, time.monotonic() - start)
            if last != MOMENTS[-1] and last in outcome.moments:
                os.kill(process.pid, signal.SIGTERM)
                break
        ended.set()
        sampler.join()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        outcome.log = log.read()
    if process.returncode not in (0, -signal.SIGTERM) or last not in outcome.moments:
        cause = "was killed, perhaps for lack of memory" if process.returncode == -9 else "failed"
        sys.exit(f"{outcome.log}\n{command[0]} {cause}. It had reached {outcome.moments}.")
    outcome.peak, outcome.read = 1024 * usage.ru_maxrss, 512 * usage.ru_inblock
    return outcome, "".join(lines)


def progress(phase, done):
    return rf"nvfp4-progress.*phase=\(string\){phase}, done=\(gint64\){done},"


def run_ours(args, model, out, last):
    width, height, frames = args.size
    environment = {"GST_PLUGIN_PATH": str(args.build / "gst"), "NVFP4_TRACE": "1"}
    # This brings GStreamer's registry up to date, as the probe does Python's compiled modules.
    subprocess.run(["gst-inspect-1.0", "nvfp4gen"], env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)
    settings = {"model": model, "prompt": PROMPT, "negative-prompt": NEGATIVE_PROMPT}
    settings |= {"num-frames": frames, "steps": args.steps, "guidance": GUIDANCE, "seed": 1}
    settings |= {"device": "cpu", "threads": args.threads, "precision": args.precision}
    command = ["gst-launch-1.0", "-m", "nvfp4gen", *(f"{name}={value}" for name, value in settings.items()), "!"]
    command += [f"video/x-raw,format=RGB,width={width},height={height},framerate={FPS}/1", "!"]
    moments = [("load", 1), ("denoise", 0), ("denoise", 1), ("decode", 0), ("decode", frames)]
    command += ["filesink", f"location={out}"]
    outcome, _ = watch(command, environment, [progress(*pair) for pair in moments], last)
    outcome.tokens = {int(count) for count in re.findall(r"(\d+) keys.*causal", outcome.log)}
    return outcome


def probe(threads):
    """The fastest choice for each of diffusers' networks."""
    command, environment = [sys.executable, HERE / "diffusers_probe.py"], os.environ | {"OMP_NUM_THREADS": str(threads)}
    timings = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    choices = {part: min(seconds, key=seconds.get) for part, seconds in timings.items()}
    for part, seconds in timings.items():
        listed = "; ".join(f"{choice}: {value:.2f} s" for choice, value in seconds.items())
        print(f"diffusers' {part} runs in {choices[part]}. One block took, in {listed}.", flush=True)
    return choices


def run_diffusers(args, model, choices, out, last):
    width, height, frames = args.size
    call = {"prompt": PROMPT, "negative_prompt": NEGATIVE_PROMPT, "width": width, "height": height, "fps": FPS}
    call |= {"num_frames": frames, "num_inference_steps": args.steps, "guidance_scale": GUIDANCE}
    job = {"call": call, "model": str(model), "choices": choices, "threads": args.threads, "out": str(out)}
    command = [sys.executable, HERE / "diffusers_clip.py", json.dumps(job)]
    outcome, printed = watch(command, {"HF_HUB_OFFLINE": "1"}, [f"^mark: {moment}" for moment in MOMENTS], last)
    outcome.tokens = {int(count) for count in re.findall(r"mark: tokens (\d+)", printed)}
    return outcome


def run_side(name, run, args, *inputs):
    width, height, frames = args.size
    with tempfile.NamedTemporaryFile(suffix=".rgb") as out:
        outcome = run(args, *inputs, out.name, MOMENTS[-1])
        pixels = Path(out.name).read_bytes()
    moments = ", ".join(f"{moment} at {seconds:.1f} s" for moment, seconds in outcome.moments.items())
    print(f"{name}: {moments}. Prompts of {sorted(outcome.tokens)} tokens; {outcome.read / 1e9:.2f} GB from the disk.")
    print(f"\n```\n{outcome.log.strip()}\n```\n", flush=True)
    if len(pixels) != 3 * width * height * frames or len(set(pixels)) == 1:
        sys.exit(f"The frames of {name} are incomplete or blank.")
    return outcome


def compare_start(args, our_model, their_model, choices):
    """Stops each side at its first step. diffusers starts soonest if it need not convert its transformer."""
    with warm_cache(our_model):
        ours = run_ours(args, our_model, os.devnull, "denoising")
    with warm_cache(their_model, sysconfig.get_path("purelib"), sys.pycache_prefix):
        theirs = run_diffusers(args, their_model, choices | {"transformer": "bfloat16"}, os.devnull, "denoising")

    def describe(side):
        loaded, started = side.moments["loaded"], side.moments["denoising"]
        return f"{started:.1f} s (loaded at {loaded:.1f} s), {side.read / 1e9:.2f} GB from the disk"

    ratio = theirs.moments["denoising"] / ours.moments["denoising"]
    return [Ratio("Process start to the first step", "diffusers", describe(ours), describe(theirs), ratio, 10)]


def compare_clip(args, our_model, their_model, choices):
    """The cache is left as it is: diffusers may need the memory."""
    name = f"Cosmos3-Edge, {'x'.join(map(str, args.size))}, {args.steps} guided steps, precision={args.precision}"
    print(f"\n## {name}\n", flush=True)
    ours = run_side("gst-launch-1.0", run_ours, args, our_model)
    theirs = run_side("diffusers", run_diffusers, args, their_model, choices)

    def span(work, start, end, target=None):
        a, b = (side.moments[end] - side.moments.get(start, 0) for side in (ours, theirs))
        return Ratio(work, "diffusers", f"{a:.1f} s", f"{b:.1f} s", b / a, target)

    def memory(work, peak, target=None):
        return Ratio(work, "diffusers", f"{ours.peak / 1e9:.2f} GB", f"{peak / 1e9:.2f} GB", peak / ours.peak, target)

    ratios = [
        span(f"{name}: prompt to frames", "loaded", "decoded", 2.5),
        span("The same, from process start", None, "decoded"),
        span("Denoising", "denoising", "decoding"),
        span("Wan VAE decode", "decoding", "decoded", 1.5),
        memory("Peak resident memory", theirs.peak, 8),
        memory("The same, without the peer's mapped files", theirs.anonymous_peak),
    ]
    print_table(ratios)
    if ours.tokens != theirs.tokens:
        sys.exit("The two sides' prompts differ in length, so these ratios compare different work.")
    return ratios


ROWS = {"start": compare_start, "clip": compare_clip}


def compare(rows, args):
    models = checkpoint(args.folder / "edge"), checkpoint(args.folder / "edge-bf16", "--bf16")
    choices = probe(args.threads)
    return [ratio for row in rows for ratio in ROWS[row](args, *models, choices)]
