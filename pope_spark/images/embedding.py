"""Read image files into the struct column in which Hugging Face `datasets` embeds images."""

import posixpath

import pyarrow as pa

from pope_spark.files.location import Location
from pope_spark.images.decoding import read_image_bytes, refuse_other_content

IMAGE_TYPE = pa.struct({"bytes": pa.binary(), "path": pa.string()})


def embed_images(paths: list[str], root: Location | None) -> pa.Array:
    """Return an `IMAGE_TYPE` column with each file's bytes and name. Relative paths are below `root`.

    Without a root, no file is read, and the column holds only the paths. A file that is not an image raises
    `InputError`.
    """
    if root is None:
        return pa.array([{"bytes": None, "path": path} for path in paths], IMAGE_TYPE)
    contents = {path: read_image_bytes(root / path) for path in dict.fromkeys(paths)}
    for path, content in contents.items():
        refuse_other_content(str(root / path), content)
    return pa.array([{"bytes": contents[path], "path": posixpath.basename(path)} for path in paths], IMAGE_TYPE)
