"""Compares our ids with the `tokenizers` library's on a megabyte of mixed text. Needs the network, so not for CI.

python tests/oracle/tokenizer_compare.py build/tests/tokenizer/tokenizer-dump [MODEL_OR_FOLDER...]
"""

import argparse
import random
import subprocess
import sys
import unicodedata
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import hf_hub_download
from tokenizer_fixtures import TEXTS
from tokenizers import Tokenizer

MODELS = ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
CHARACTERS = [chr(code) for code in range(1, sys.maxunicode + 1) if not 0xD800 <= code < 0xE000]


def mixed_texts():
    """Prose, code, the fixtures' texts whole and in shreds, and characters at random."""
    rng = random.Random(0)
    prose = "".join(topics.values())
    code = Path(argparse.__file__).read_text(encoding="utf-8")
    # The libraries have different versions of Unicode, and all of them know these.
    settled = [c for c in CHARACTERS if unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Co")]

    def excerpt(source, longest):
        start = rng.randint(0, len(source))
        return source[start : start + rng.randint(1, longest)]

    makers = [
        lambda: excerpt(prose, 600),
        lambda: excerpt(code, 400),
        lambda: rng.choice(TEXTS),
        lambda: "".join(excerpt(rng.choice(TEXTS), 4) for _ in range(40)),
        lambda: "".join(rng.choices(settled[: rng.choice([1000, 9000, len(settled)])], k=40)),
    ]
    texts, size = [], 0
    while size < 1 << 20:
        texts.append("".join(rng.choice(makers)() for _ in range(3)))
        size += len(texts[-1].encode())
    return [*texts, "".join(texts)]


def locate(model):
    if Path(model).is_dir():
        return Path(model)
    hf_hub_download(model, "tokenizer_config.json")
    return Path(hf_hub_download(model, "tokenizer.json")).parent


def compare(dump, model, texts):
    folder = locate(model)
    request = "".join(text + "\0" for text in texts).encode()
    lines = subprocess.run([dump, folder], input=request, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    oracle = Tokenizer.from_file(str(folder / "tokenizer.json"))
    count, different = 0, []
    for text, line in zip(texts, lines, strict=True):
        expected = oracle.encode(text, add_special_tokens=False).ids
        count += len(expected)
        if expected != [int(id) for id in line.split()]:
            different.append(text)
    print(f"{model}: {len(texts)} texts, {count} ids; {len(different)} texts differ")
    for text in different[:5]:
        print(f"  {text[:200]!a}")
    return not different


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dump", type=Path, help="the tokenizer-dump program")
    parser.add_argument("models", nargs="*", default=MODELS, help="hub names, or folders with a tokenizer.json")
    arguments = parser.parse_args()
    texts = mixed_texts()
    results = [compare(arguments.dump.resolve(), model, texts) for model in arguments.models]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
