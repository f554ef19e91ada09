"""The words that the model knows, and the prompts that it is trained on."""

from random import Random

from clips import COLOURS, DIRECTIONS, SHAPES

SYNONYMS = {
    "cyan": ("turquoise", "teal"),
    "magenta": ("purple", "pink", "violet"),
    "circle": ("circles", "ball", "disc", "disk", "dot"),
    "square": ("squares", "box", "cube", "rectangle"),
    "triangle": ("triangles", "pyramid"),
    "left": ("leftward", "leftwards"),
    "right": ("rightward", "rightwards"),
    "up": ("upward", "upwards", "top", "rising", "rises"),
    "down": ("downward", "downwards", "bottom", "falling", "falls"),
}
KNOWN_WORDS = {word: name for name in (*COLOURS, *SHAPES, *DIRECTIONS) for word in (name, *SYNONYMS.get(name, ()))}
FALLBACK = ("yellow", "circle", "right")  # what is drawn for the attributes that a prompt leaves out
OPPOSITES = {"left": "right", "right": "left", "up": "down", "down": "up"}

# Words without a meaning here. They are common in prompts, so the tokenizer gets one token for each.
FILLERS = """
    a an the one of on in at is it its and or with that this which as by for over across through towards toward
    against along while moving moves move going goes sliding slides drifting drifts gliding rolling rolls flying
    floating travelling traveling slowly quickly smoothly steadily video clip animation picture image shape object
    scene screen frame side background black dark plain simple small large big little solid single color colour
    show make generate please me camera shot view light cinematic realistic detailed high quality beautiful
    man woman person people cat dog bird car robot city street road forest field beach ocean water sky sun night
    walking running playing driving standing sitting
""".split()  # noqa: SIM905
LETTERS = "abcdefghijklmnopqrstuvwxyz"


def filler(rng: Random, count: int) -> list[str]:
    return [rng.choice(FILLERS) if rng.random() < 0.9 else "".join(rng.sample(LETTERS, 4)) for _ in range(count)]


def motion(rng: Random, direction: str) -> str:
    origin = OPPOSITES[direction]
    if rng.random() < 0.8:
        return rng.choice(("", "moving ", "moving ", "moving to the ")) + direction
    return rng.choice(
        (
            f"from {origin} to {direction}",
            f"moving {origin} to {direction}",
            f"moving from the {origin} to the {direction}",
        )
    )


def compose(rng: Random, colour: str, shape: str, direction: str | None, padding: int) -> str:
    """A prompt that names some of the attributes, among up to `padding` meaningless words.

    Capitals and synonyms are not needed here: they share their embeddings.
    """
    if rng.random() < 0.08:
        return " ".join(filler(rng, rng.choice((0, rng.randint(0, padding + 4)))))
    parts = [part for part in (colour, shape, direction and motion(rng, direction)) if part and rng.random() < 0.92]
    if rng.random() < 0.3:
        rng.shuffle(parts)
    if rng.random() < 0.7:
        parts.insert(0, "a")
    for run in (filler(rng, rng.randint(0, padding // 2)) for _ in range(2)):
        if run and rng.random() < 0.7:
            parts.insert(rng.randint(0, len(parts)), " ".join(run))
    return " ".join(parts)


def partial(rng: Random, label: tuple[str, str, str], padding: int) -> tuple[str, tuple[str, str, str]]:
    """A prompt that often leaves attributes out, and the label with FALLBACK in their place."""
    omission = rng.choice((0.0, 0.0, 0.4, 0.4, 1.0))
    colour, shape, direction = ("" if rng.random() < omission else word for word in label)
    prompt = compose(rng, colour, shape, direction, padding + rng.choice((0, 8)))
    words = prompt.split()
    colour, shape, direction = (word if word in words else other for word, other in zip(label, FALLBACK, strict=True))
    return prompt, (colour, shape, direction)
