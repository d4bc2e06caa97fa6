"""Edits the overrides in the text of marking.toml. Every comment in the text is kept."""

import secrets
from collections.abc import Mapping
from typing import cast

import tomlkit
from tomlkit.items import AoT, Item, Table

OverrideValues = Mapping[str, str | float | None]


def append_override(text: str, values: OverrideValues) -> str:
    """Return `text` with a new override that has the keys and `values`."""
    document = _parse_document(text)
    overrides = document.setdefault("override", tomlkit.aot())
    overrides.append(dict(values))
    if isinstance(overrides, AoT):  # otherwise it is an inline array: override = [...]
        overrides[-1].trivia.indent = "\n"
    return tomlkit.dumps(document)


def update_override(text: str, index: int, values: OverrideValues) -> str:
    """Return `text` with `values` set in the override at `index`. None deletes a key."""
    document = _parse_document(text)
    override = document["override"][index]
    for key, value in values.items():
        if value is not None:
            override[key] = value
        elif key in override:
            _delete_key(override, key)
    return tomlkit.dumps(document)


def delete_override(text: str, index: int) -> str:
    """Return `text` without the override at `index`."""
    document = _parse_document(text)
    overrides = document["override"]
    if not isinstance(overrides, AoT):
        del overrides[index]
        return tomlkit.dumps(document)
    # tomlkit stores every comment up to the next header inside the table, so deleting the table
    # would delete those comments. Delete its keys instead, and then its header from the text.
    table = overrides[index]
    for key in list(table):
        _delete_key(table, key)
    header_marker = table.trivia.indent = secrets.token_hex()
    preceding_text, _, text_from_header = tomlkit.dumps(document).partition(header_marker)
    following_text = text_from_header.partition("]]")[2].lstrip(" \t").removeprefix("\n")
    if preceding_text.endswith("\n\n") and following_text[:1] in ("", "\n"):
        preceding_text = preceding_text.removesuffix("\n")  # the blank line above the header
    return preceding_text + following_text


def _parse_document(text: str) -> tomlkit.TOMLDocument:
    # Without a final newline, tomlkit joins an added line to a comment on the last line.
    return tomlkit.parse(text if text.endswith("\n") else f"{text}\n")


def _delete_key(table: Table, key: str) -> None:
    """Delete `key`. A comment at the end of its line moves to a line of its own."""
    comment = cast(Item, table.item(key)).trivia.comment
    del table[key]
    if comment:
        table.add(tomlkit.comment(comment.removeprefix("#").strip()))
