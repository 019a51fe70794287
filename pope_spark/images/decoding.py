"""Read and decode image files. Decoding applies the EXIF orientation, so that every image is upright."""

import base64
import io
import re
from typing import Any

from pope_spark.errors import InputError
from pope_spark.files.location import Location
from pope_spark.images.upright import is_plain, upright_rgb

#: How image files begin. Exports copy images on machines that may lack Pillow.
_IMAGE_SIGNATURE = re.compile(
    rb"""\xff\xd8\xff | \x89PNG | GIF8[79]a | RIFF.{4}WEBP | BM.{12}[\x0c-\x7c]\0\0\0 | II[*+]\0 | MM\0[*+]
    | .{4}ftyp(avi[fs]|hei[cmsx]|hev[cx]|m[is]f1)  # AVIF and HEIF
    | \0\0\0\x0c(jP|JXL) | \xff\x4f\xff\x51 | \xff\x0a  # JPEG 2000 and JPEG XL
    | P[1-6Ff]\s+[\d\#] | v/1\x01 | .{128}DICM | .[\0\1][\1-\3\x09-\x0b]  # Netpbm, OpenEXR, DICOM and TGA
    """,
    re.VERBOSE | re.DOTALL,
)


def decode_image(name: str, content: bytes, max_pixels: int | None = None) -> Any:
    """Decode bytes as an upright PIL image in RGB, or raise `InputError`. `name` identifies the image in errors.

    An image with more than `max_pixels` pixels is refused as soon as its header is read.
    """
    return _decode_upright(name, content, max_pixels)[0]


def image_data_url(path: str, longest_side: int | None = None) -> str:
    """Return an image file as a base64 `data:` URL, shrunk to `longest_side` pixels if that is given.

    A JPEG or PNG file that needs no rotation, resizing or conversion keeps its bytes. Any other is encoded as JPEG.
    """
    return data_url_of(path, read_image_bytes(path), longest_side)


def data_url_of(name: str, content: bytes, longest_side: int | None) -> str:
    """Do what `image_data_url` does, for bytes that have been read. `name` identifies the image in errors."""
    image, file_format = _decode_upright(name, content)
    if longest_side and max(image.size) > longest_side:
        image.thumbnail((longest_side, longest_side))
        file_format = None
    if file_format not in ("JPEG", "PNG"):
        buffer = io.BytesIO()
        image.save(buffer, "JPEG", quality=85 if longest_side else 95)
        content, file_format = buffer.getvalue(), "JPEG"
    return f"data:image/{file_format.lower()};base64,{base64.b64encode(content).decode()}"


def read_image_bytes(path: str | Location) -> bytes:
    """Read a local or remote file without decoding it."""
    with (path if isinstance(path, Location) else Location.parse(path)).open_input() as file:
        return bytes(file.read())


def refuse_other_content(name: str, content: bytes) -> None:
    """Raise `InputError` unless the bytes begin like an image's. Call it before copying a file without decoding it."""
    if not _IMAGE_SIGNATURE.match(content):
        raise InputError(f"{name} is not an image, so it is not copied. Correct the image's id, or replace the file.")


def _decode_upright(path: str, content: bytes, max_pixels: int | None = None) -> tuple[Any, str | None]:
    """Return the upright RGB image, and its file format if the original bytes can be used as they are."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(content))
        if max_pixels and image.width * image.height > max_pixels:
            raise InputError(
                f"{path} has {image.width:,} x {image.height:,} pixels, and --max-pixels is {max_pixels:,}."
            )
        file_format = image.format if is_plain(image) and image.mode != "CMYK" else None
        return upright_rgb(image), file_format
    except InputError:
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read as an image ({error}). Copy it again.") from error
