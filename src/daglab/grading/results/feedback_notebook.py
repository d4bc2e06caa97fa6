"""Converts an HTML feedback page to a notebook that is readable in JupyterLab.

JupyterLab removes `<style>` elements from an untrusted notebook and applies its own styles to
definition lists. The conversion therefore uses tables and inline styles.
"""

import json
from functools import lru_cache

from bs4 import BeautifulSoup, Tag

# Without a kernelspec, JupyterLab covers the notebook with its "Select Kernel" dialog.
_KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
_CELL_STYLE = "text-align: left; vertical-align: top; font-size: 14px"
_STYLE_BY_SELECTOR = {
    "section": "border-left: 4px solid #8a939e; padding-left: 14px; margin: 20px 0",
    "h2": "font-size: 18px; margin: 0 0 10px 0",
    "h2 .state": "font-size: 14px; border: 1px solid #8a939e; padding: 1px 8px; margin: 0 8px",
    "table": "margin: 0 0 14px 0; table-layout: auto",
    "th, td": _CELL_STYLE,
    "pre": "margin: 0; white-space: pre-wrap",
    "pre.listing": "border: 1px solid #8a939e; padding: 8px; margin: 0 0 14px 0",
    ".text": "white-space: pre-wrap",
}


@lru_cache(maxsize=2048)  # each save on the marking page converts the pages of the whole class
def convert_page_to_notebook(page: str) -> str:
    """Return the JSON of a notebook whose only output shows the body of the HTML `page`."""
    soup = BeautifulSoup(page, "html.parser")
    body = soup.body or soup
    for definition_list in body.select("dl"):
        _convert_to_table(definition_list, soup)
    for listing in body.select("pre.listing"):
        _add_line_numbers(listing)
    for selector, style in _STYLE_BY_SELECTOR.items():
        for element in body.select(selector):
            element["style"] = style
    # MathJax would typeset the text between two dollar signs in a student's answer.
    html = f'<div class="tex2jax_ignore mathjax_ignore">{body.decode_contents()}</div>'
    cell = {
        "cell_type": "code",
        "id": "feedback",
        "source": "# Your feedback. Do not run this cell: that would clear the feedback.",
        "metadata": {"editable": False},
        "execution_count": None,
        "outputs": [{"output_type": "display_data", "data": {"text/html": html}, "metadata": {}}],
    }
    metadata = {"kernelspec": _KERNELSPEC}
    return json.dumps({"cells": [cell], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def _convert_to_table(definition_list: Tag, soup: BeautifulSoup) -> None:
    """Change `definition_list` in place to a table with one row for each term."""
    definition_list.name = "table"
    for term, definition in zip(
        definition_list.select("dt"), definition_list.select("dd"), strict=True
    ):
        term.name, definition.name = "th", "td"
        term.wrap(soup.new_tag("tr")).append(definition)


def _add_line_numbers(listing: Tag) -> None:
    """Prefix each line of `listing` with its number, which the page shows with a CSS counter."""
    for line_number, line in enumerate(listing.find_all("span", recursive=False), start=1):
        line.insert(0, f"{line_number:>3}  ")
