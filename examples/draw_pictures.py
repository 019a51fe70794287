"""Draw small scenes for `tour.ipynb`, and return their annotations. It needs Pillow."""

import random
from pathlib import Path

from PIL import Image, ImageDraw

WIDTH, HEIGHT, HORIZON = 400, 280, 150
#: Each object as shapes on a square of 100 pixels: (method of ImageDraw, points, colour).
SHAPES = {
    "sun": [("ellipse", (15, 15, 85, 85), "gold")],
    "moon": [("chord", (15, 10, 95, 90), "lemonchiffon")],
    "star": [("polygon", (50, 10, 60, 40, 92, 40, 66, 59, 76, 90, 50, 71, 24, 90, 34, 59, 8, 40, 40, 40), "yellow")],
    "cloud": [("ellipse", box, "white") for box in ((2, 42, 48, 76), (24, 22, 76, 76), (52, 42, 98, 76))],
    "kite": [
        ("line", (50, 65, 38, 80, 52, 88, 40, 99), "dimgray"),
        ("polygon", (50, 2, 76, 28, 50, 68, 24, 28), "deeppink"),
    ],
    "balloon": [("line", (50, 60, 46, 99), "dimgray"), ("ellipse", (25, 4, 75, 64), "crimson")],
    "tree": [("rectangle", (43, 55, 57, 98), "saddlebrown"), ("ellipse", (16, 2, 84, 68), "darkgreen")],
    "flower": [
        ("line", (50, 55, 50, 98), "darkgreen"),
        *(("ellipse", (x, y, x + 22, y + 22), "violet") for x, y in ((39, 20), (54, 35), (39, 50), (24, 35))),
        ("ellipse", (41, 37, 59, 55), "gold"),
    ],
    "house": [
        ("rectangle", (14, 44, 86, 98), "wheat"),
        ("polygon", (4, 46, 50, 4, 96, 46), "firebrick"),
        ("rectangle", (26, 64, 44, 98), "saddlebrown"),
        ("rectangle", (56, 58, 76, 78), "steelblue"),
    ],
    "car": [
        ("polygon", (2, 84, 2, 62, 20, 58, 32, 38, 68, 38, 80, 58, 98, 62, 98, 84), "red"),
        ("polygon", (28, 58, 36, 44, 64, 44, 72, 58), "lightcyan"),
        *(("ellipse", (x, 72, x + 22, 94), "black") for x in (14, 64)),
    ],
    "boat": [("polygon", (48, 4, 88, 66, 48, 66), "white"), ("polygon", (4, 70, 96, 70, 78, 94, 22, 94), "sienna")],
    "fish": [
        ("polygon", (62, 60, 96, 40, 96, 80), "darkorange"),
        ("ellipse", (6, 40, 74, 80), "orange"),
        ("ellipse", (18, 52, 26, 60), "black"),
    ],
    "snowman": [
        *(("ellipse", box, "white") for box in ((22, 44, 78, 99), (33, 16, 67, 50))),
        ("rectangle", (38, 2, 62, 20), "black"),
        ("polygon", (50, 31, 72, 36, 50, 39), "darkorange"),
    ],
}
#: Each scene's colours, and what its sky and its ground may hold.
SCENES = {
    "park": ("skyblue", "yellowgreen", ["sun", "cloud", "kite", "balloon"], ["tree", "flower", "house"]),
    "street": ("lightblue", "darkgray", ["sun", "cloud", "balloon"], ["car", "house", "tree"]),
    "sea": ("lightskyblue", "royalblue", ["sun", "cloud", "kite"], ["boat", "fish"]),
    "night": ("midnightblue", "lightsteelblue", ["moon", "star", "cloud"], ["snowman", "house", "tree", "car"]),
}


def draw_scenes(folder: str | Path, per_scene: int = 15) -> list[dict[str, object]]:
    """Write the pictures into `folder`, and return a record of `image` and `objects` for each."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    chance, records = random.Random(0), list[dict[str, object]]()
    for scene, (sky, ground, high, low) in SCENES.items():
        for number in range(1, per_scene + 1):
            picture = Image.new("RGB", (WIDTH, HEIGHT), sky)
            ImageDraw.Draw(picture).rectangle((0, HORIZON, WIDTH, HEIGHT), ground)
            above, below = chance.sample(high, chance.randint(1, 2)), chance.sample(low, 2)
            for names, top in ((above, 5), (below, HORIZON - 10)):
                for name, left in zip(names, chance.sample((10, 140, 270), len(names)), strict=True):
                    sprite = _sprite(name)
                    picture.paste(sprite, (left + chance.randrange(20), top + chance.randrange(30)), sprite)
            picture.save(Path(folder, image := f"{scene}_{number:02d}.png"))
            records.append({"image": image, "objects": above + below})
    return records


def _sprite(name: str) -> Image.Image:
    """Draw it four times as large, and shrink it, which smooths the edges."""
    sprite = Image.new("RGBA", (400, 400))
    for method, points, colour in SHAPES[name]:
        details = {"line": {"width": 12}, "chord": {"start": 70, "end": 270}}.get(method, {})
        getattr(ImageDraw.Draw(sprite), method)([4 * each for each in points], fill=colour, **details)
    return sprite.resize((100, 100))
