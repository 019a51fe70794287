"""Choose the phrases that name the objects of a set of annotations."""

from collections import defaultdict
from collections.abc import Mapping

from pope_spark.captions.phrases import coco_words
from pope_spark.captions.truth import Annotations
from pope_spark.progress import log
from pope_spark.rules.dataset_spellings import spoken_name
from pope_spark.rules.english import counted
from pope_spark.rules.names import name_key


def phrases_for(
    annotations: Annotations, synonyms: Mapping[str, str], words: Mapping[str, str] | None
) -> dict[str, str]:
    """Map each phrase to the name key of its object.

    An object's own name comes first, then `synonyms`, then `words`. Without `words`, the name as a question would say
    it and our words for COCO's classes take their place, but only for the objects that the annotations have.
    """
    names, key = annotations.names, annotations.taxonomy.key
    if words is None:
        phrases = {word: key(name) for word, name in coco_words().items() if key(name) in names}
        phrases |= _spoken_names(names)
    else:
        phrases = {word: key(name) for word, name in words.items()}
        if unknown := sorted(set(phrases.values()) - names.keys()):
            log.warning(
                "--words has %s that the annotations never have, such as %r. Their mentions are not "
                "judged. If they are spelled differently there, list those spellings in --synonyms.",
                counted(len(unknown), "class"),
                unknown[0],
            )
    phrases |= {name_key(alias): key(name) for alias, name in synonyms.items() if key(name) in names}
    return phrases | {name: name for name in names}


def _spoken_names(names: Mapping[str, str]) -> dict[str, str]:
    """Map each class's name, as a question would say it, to its name key.

    A phrase that several classes share is left out, as "pan" is for `pan_(for_cooking)` and `pan_(metal_container)`.
    """
    keys_of = defaultdict(list)
    for key, name in names.items():
        keys_of[name_key(spoken_name(name))].append(key)
    return {phrase: keys[0] for phrase, keys in keys_of.items() if len(keys) == 1}
