"""Read the nouns of a WordNet folder, such as /usr/share/wordnet."""

import hashlib
from typing import Any

from pope_spark.annotations.records import reading
from pope_spark.errors import InputError
from pope_spark.files.location import Location, is_path
from pope_spark.files.text import numbered_lines
from pope_spark.rules.wordnet import WordNet

#: The pointers to a hypernym, and from an instance to its class.
_PARENT_POINTERS = ("@", "@i")


def is_folder(given: Any) -> bool:
    """Return whether this is a folder that holds no table, and so can only be meant as WordNet."""
    if not (is_path(given) and (folder := Location.parse(given)).is_dir()):
        return False
    return not any(each.name == "_delta_log" or each.suffix == ".parquet" for each in folder.children())


def read_wordnet(given: Any) -> WordNet:
    folder = Location.parse(given)
    folder = folder / "dict" if (folder / "dict").is_dir() else folder
    if not all((folder / name).exists() for name in ("index.noun", "data.noun")):
        raise InputError(
            f"--hierarchy {folder} is no folder of WordNet, which has index.noun and data.noun. "
            "Give such a folder, or a table of child and parent."
        )
    digest, senses, parents, files = hashlib.sha256(), {}, {}, {}
    for name in ("index.noun", "data.noun"):
        for number, line in numbered_lines(folder / name):
            fields = line.partition("|")[0].split()
            if not fields or (fields[0] == str(number) and "n" not in fields[1:3]):  # the licence's numbered lines
                continue
            digest.update(" ".join(fields).encode())
            with reading(f"{folder / name}, line {number}"):
                if name == "index.noun":
                    senses[fields[0]] = list(map(int, fields[-int(fields[2]) :]))
                    continue
                sense, pointers = int(fields[0]), fields[5 + 2 * int(fields[3], 16) :]
                files[sense] = int(fields[1])
                pairs = zip(pointers[::4], pointers[1::4], strict=False)
                parents[sense] = [int(target) for symbol, target in pairs if symbol in _PARENT_POINTERS]
    if not {sense for each in (*senses.values(), *parents.values()) for sense in each} <= files.keys():
        raise InputError(f"{folder / 'data.noun'} lacks some senses, so it is cut short. Install WordNet again.")
    return WordNet(digest.hexdigest()[:16], senses, parents, files)
