"""The words of file and directory names that state a file's role or structure."""

import re
from collections.abc import Sequence

MASK_WORDS = frozenset({
    "annotation", "annotations", "dseg", "groundtruth", "gt", "instances", "label", "labelmap",
    "labels", "mask", "masks", "msk", "roi", "seg", "segm", "segmentation", "segmentations",
    "segs", "truth",
})  # fmt: skip
IMAGE_WORDS = frozenset({
    "ct", "image", "images", "imaging", "img", "mr", "mri", "orig", "raw", "scan", "vol", "volume",
})  # fmt: skip
# Words that qualify a mask, and name no structure.
QUALIFIER_WORDS = frozenset({
    "combined", "desc", "final", "ground", "manual", "test", "train", "training", "val",
})  # fmt: skip
ROLE_WORDS = MASK_WORDS | IMAGE_WORDS
MASK_STEM_SUFFIX = re.compile(r"[-_. ](mask|labels?|seg|segmentation|gt)$", re.IGNORECASE)
NUMBERED_ROLE_WORD = re.compile(rf"\b({'|'.join(sorted(ROLE_WORDS))})(?=\d+\b)", re.IGNORECASE)


def split_words(name: str) -> list[str]:
    """Split `name` at separators, and between a role word and its number, as in `label0001`."""
    return NUMBERED_ROLE_WORD.sub(r"\1 ", re.sub(r"[-_.]", " ", name)).split()


def has_mask_word(name: str) -> bool:
    """Return whether one of the words of `name` is in `MASK_WORDS`."""
    return not MASK_WORDS.isdisjoint(split_words(name.casefold()))


def get_name_key(name: str) -> tuple[str, ...]:
    """Return the words that an image and its mask share, as `volume-7` and `segmentation-7` do."""
    return tuple(word for word in split_words(name.casefold()) if word not in ROLE_WORDS)


def remove_digits(name: str) -> str:
    """Return a key that the names of one numbered sequence share."""
    return re.sub(r"\d+", "", name.casefold())


def get_structure_name(name: str, case_names: Sequence[str] = ()) -> str | None:
    """Return `name` without mask words, or a prefix in `case_names`. None if no word remains."""
    words, excluded_words = split_words(name), ROLE_WORDS | QUALIFIER_WORDS
    remaining = [word for word in words if word.casefold() not in excluded_words]
    key = tuple(word.casefold() for word in remaining)
    prefixes = (prefix for prefix in map(get_name_key, case_names) if key[: len(prefix)] == prefix)
    remaining = remaining[max(map(len, prefixes), default=0) :]
    if not any(character.isalpha() for word in remaining for character in word):
        return None
    return name if remaining == words else "_".join(remaining)
