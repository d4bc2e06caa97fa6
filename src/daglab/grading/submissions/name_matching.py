"""Compares names and ids that different programs format in different ways."""

import re
import unicodedata
from functools import lru_cache

_CACHE_SIZE = 16_384
_ACCENTS_AND_APOSTROPHES = re.compile("[\u0300-\u036f'\u2019]")
_WORD_CATEGORIES = "LMN"  # Unicode letters, marks and numbers


def normalize_text(text: str) -> str:
    """Return `text` in NFKC and lower case, with one space for underscores and whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("_", " ").casefold().split())


@lru_cache(maxsize=_CACHE_SIZE)
def split_words(text: str) -> tuple[str, ...]:
    """Return the words of `text` without accents, punctuation and leading zeros.

    For example, "O'Neill, Zoë 007" gives ("oneill", "zoe", "7").
    """
    decomposed_text = unicodedata.normalize("NFKD", normalize_text(text))
    separated_text = "".join(
        character if unicodedata.category(character)[0] in _WORD_CATEGORIES else " "
        for character in _ACCENTS_AND_APOSTROPHES.sub("", decomposed_text)
    )
    return tuple(
        (word.lstrip("0") or "0") if word.isdecimal() else word for word in separated_text.split()
    )


def join_words(text: str) -> str:
    """Return the words of `text` without separators, which is how Canvas writes a name."""
    return "".join(split_words(text))


def is_same_id(first_id: str, second_id: str) -> bool:
    """Return whether two non-empty ids are equal. Spreadsheets remove leading zeros."""
    if not first_id or not second_id:
        return False
    return normalize_text(first_id).lstrip("0") == normalize_text(second_id).lstrip("0")


@lru_cache(maxsize=_CACHE_SIZE)
def _list_rotations(name: str) -> frozenset[str]:
    """Return every rotation of the words of `name`, joined without separators."""
    words = split_words(name)
    return frozenset("".join(words[index:] + words[:index]) for index in range(len(words)))


def _remove_words(joined_name: str, name: str) -> tuple[str, list[str]]:
    """Remove each word of `name` once from `joined_name`, the longest word first.

    Return the remaining letters and the removed words.
    """
    removed_words = []
    for word in sorted(split_words(name), key=len, reverse=True):
        if word in joined_name:
            joined_name = joined_name.replace(word, " ", 1)
            removed_words.append(word)
    return joined_name.replace(" ", ""), removed_words


def _is_permutation(joined_name: str, name: str) -> bool:
    """Return whether `joined_name` consists of all words of `name`, in any order."""
    if not joined_name or len(joined_name) != len(join_words(name)):
        return False
    remaining_letters, _ = _remove_words(joined_name, name)
    return not remaining_letters


def is_same_name(name: str, other_name: str) -> bool:
    """Return whether two names have the same words, in any order and with any separators.

    For example, "Martin King Jr.", "King, Martin, Jr." and "kingmartinjr" are the same name.
    """
    return (
        not _list_rotations(name).isdisjoint(_list_rotations(other_name))
        or _is_permutation(join_words(name), other_name)
        or _is_permutation(join_words(other_name), name)
    )


def has_two_words_of(joined_name: str, name: str) -> bool:
    """Return whether `joined_name` contains at least two words of `name` that are not initials."""
    _, removed_words = _remove_words(join_words(joined_name), name)
    return sum(len(word) > 1 for word in removed_words) >= 2


def is_word_subset(partial_name: str, full_name: str) -> bool:
    """Return whether `partial_name` has words, and all of them occur in `full_name`."""
    words = set(split_words(partial_name))
    return bool(words) and words <= set(split_words(full_name))


def is_compatible_name(name: str, other_name: str) -> bool:
    """Return whether two names are equal, apart from omitted middle names and initials."""
    if is_same_name(name, other_name):
        return True
    shorter_name, longer_name = sorted((name, other_name), key=lambda text: len(join_words(text)))
    shorter_words, longer_words = split_words(shorter_name), set(split_words(longer_name))
    if len(shorter_words) < 2 or longer_words.isdisjoint(shorter_words):
        return False
    initials = {word[0] for word in longer_words}
    return set(shorter_words) <= longer_words | initials


def is_index_label(label: str) -> bool:
    """Return whether `label` has only single letters and numbers below 100, as "a" or "2"."""
    return all(re.fullmatch("[a-z]|[0-9]{1,2}", word) for word in split_words(label))


def replace_unprintable(text: str) -> str:
    """Return `text` with "?" for each control character, so that it is safe in a terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
