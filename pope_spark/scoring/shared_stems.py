"""Refuse a `--match-images` under which two different images would count as one."""

from collections.abc import Container, Iterable

from pope_spark.errors import InputError
from pope_spark.rules.names import image_key


def refuse_shared_stems(images: Iterable[str], match: str, used_keys: Container[str], source: str) -> None:
    """Raise InputError if two of `images` have the same one of `used_keys`, but are in different folders.

    `1`, `1.jpg`, `val/1.jpg` and `data/val/1.jpg` can all spell one image, but `train/1.jpg` is then another.
    `source` names what lists the images.
    """
    if match == "exact":
        return
    longest: dict[str, str] = {}
    for image in sorted(images, key=lambda image: (-len(_folder(image)), image)):
        key = image_key(image, match)
        if key in used_keys and not _folder(longest.setdefault(key, image)).endswith(_folder(image)):
            raise InputError(
                f"{source}: --match-images {match} would count {longest[key]} and {image} as one image.\n"
                "Use --match-images exact, with the same ids on both sides, or give only one folder's images."
            )


def _folder(image: str) -> str:
    *folders, _ = image.strip().replace("\\", "/").split("/")
    return "".join(f"/{name}" for name in folders if name not in ("", ".", ".."))
