"""The building blocks of notebook output.

Each block renders as HTML and as plain text. The plain text is the same on every run, so that
nbval can compare it with the stored output.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Protocol

from markupsafe import Markup

from daglab.formatting import render_inline_code

# A severity is a CSS class in blocks.css: "good", "bad", "warn" or "plain".
_SEVERITY_BY_STATE = {
    **dict.fromkeys(("success", "passed", "ready"), "good"),
    **dict.fromkeys(("failed", "down"), "bad"),
    **dict.fromkeys(("upstream_failed", "up_for_retry", "skipped", "not yet"), "warn"),
}
_ICON_BY_SEVERITY = {"good": "\N{CHECK MARK} ", "bad": "\N{BALLOT X} "}


def get_severity(state: str) -> str:
    """Return the severity of a task, DAG run, service or check `state`."""
    return _SEVERITY_BY_STATE.get(state, "plain")


class Block(Protocol):
    """A part of a notebook output."""

    def render_text(self) -> str:
        """Return the plain text form. It is empty for a block that exists only in HTML."""

    def render_html(self) -> Markup:
        """Return the HTML form, with all user text escaped."""


def _join_html(fragments: Iterable[Markup]) -> Markup:
    return Markup().join(fragments)


@dataclass
class Text:
    """Prose, in which `backticks` mark inline code."""

    text: str

    def render_text(self) -> str:
        """Return the text, including its backticks."""
        return self.text

    def render_html(self) -> Markup:
        """Return the escaped text, with `code` elements for the backticks."""
        return render_inline_code(self.text)


@dataclass
class Code:
    """Preformatted text."""

    code: str
    plain_text: str | None = None  # replaces `code` in the plain text form

    def render_text(self) -> str:
        """Return `plain_text` if it is set, or else `code`."""
        return (self.plain_text or self.code).rstrip()

    def render_html(self) -> Markup:
        """Return a `pre` element."""
        return Markup("<pre>{}</pre>").format(self.code.rstrip())


@dataclass
class Link:
    """A hyperlink that opens in a new tab."""

    label: str
    url: str
    include_in_text: bool = True  # False if the label is meaningless without the URL

    def render_text(self) -> str:
        """Return the label only, because the URL contains a port and a run id."""
        return self.label if self.include_in_text else ""

    def render_html(self) -> Markup:
        """Return an `a` element."""
        template = Markup('<a href="{}" target="_blank" rel="noopener">{}</a>')
        return template.format(self.url, self.label)


@dataclass
class LinkList:
    """A label followed by comma-separated links."""

    label: str
    links: Sequence[Link]

    def render_text(self) -> str:
        """Return an empty string: links exist only in HTML."""
        return ""

    def render_html(self) -> Markup:
        """Return a paragraph with the label and the links."""
        links_html = Markup(", ").join(link.render_html() for link in self.links)
        return Markup('<p><span class="label">{}</span> {}</p>').format(self.label, links_html)


@dataclass
class StateBadge:
    """A state, colored by its severity."""

    state: str
    label: str = ""  # names the object that has the state, such as an exercise id

    def render_text(self) -> str:
        """Return the state, or "[label state]" if there is a label."""
        return f"[{self.label} {self.state}]" if self.label else self.state

    def render_html(self) -> Markup:
        """Return a badge that shows the label or else the state. A warning shows both."""
        severity = get_severity(self.state)
        caption = self.label or self.state
        if self.label and severity == "warn":
            caption = f"{self.label} {self.state}"
        template = Markup('<span class="state {}" title="{}">{}{}</span>')
        return template.format(severity, self.state, _ICON_BY_SEVERITY.get(severity, ""), caption)


@dataclass
class Line:
    """Several blocks on one line."""

    parts: Sequence[Block]

    def render_text(self) -> str:
        """Return the non-empty parts, separated by spaces."""
        return " ".join(filter(None, (part.render_text() for part in self.parts)))

    def render_html(self) -> Markup:
        """Return the parts, separated by spaces."""
        return Markup(" ").join(part.render_html() for part in self.parts)


@dataclass
class Collapsible:
    """A summary line that expands to show details."""

    summary: Block
    details: Sequence[Block]

    def render_text(self) -> str:
        """Return the summary only."""
        return self.summary.render_text()

    def render_html(self) -> Markup:
        """Return a closed `details` element."""
        details_html = _join_html(block.render_html() for block in self.details)
        template = Markup("<details><summary>{}</summary>{}</details>")
        return template.format(self.summary.render_html(), details_html)


@dataclass
class DefinitionList:
    """A vertical list of (label, value) entries."""

    entries: Sequence[tuple[str, Block]]
    css_class: str = ""  # a class in blocks.css

    def render_text(self) -> str:
        """Return "label: value" lines. The continuation lines of a value are indented."""
        lines = []
        for label, value in self.entries:
            prefix = f"{label}: "
            lines.append(prefix + value.render_text().replace("\n", "\n" + " " * len(prefix)))
        return "\n".join(lines)

    def render_html(self) -> Markup:
        """Return one grid row for each entry."""
        template = Markup('<div class="fact"><span class="label">{}</span><div>{}</div></div>')
        entries_html = _join_html(
            template.format(label, value.render_html()) for label, value in self.entries
        )
        if not self.css_class:
            return entries_html
        return Markup('<div class="{}">{}</div>').format(self.css_class, entries_html)


@dataclass
class Table:
    """A table. Without a `header`, a row with one cell is the heading of the rows below it."""

    header: Sequence[str]
    rows: Sequence[Sequence[Block]]

    def render_text(self) -> str:
        """Return one line for each row, followed by the lines of its DefinitionList cells."""
        lines = [" | ".join(self.header)]
        for row in self.rows:
            lines += self._render_row_text(row)
        return "\n".join(line.rstrip() for line in lines if line)

    def render_html(self) -> Markup:
        """Return a `table` element."""
        header_html = _join_html(Markup("<th>{}</th>").format(title) for title in self.header)
        rows_html = _join_html(self._render_row_html(row) for row in self.rows)
        template = Markup("<table><thead><tr>{}</tr></thead><tbody>{}</tbody></table>")
        return template.format(header_html, rows_html)

    def _render_row_text(self, row: Sequence[Block]) -> list[str]:
        cell_texts = [cell.render_text() for cell in row if not isinstance(cell, DefinitionList)]
        indent = ""
        if not self.header:
            cell_texts = [text for text in cell_texts if text]
            indent = "  " if len(row) > 1 else ""
        lines = [indent + " | ".join(cell_texts)]
        for cell in row:
            if isinstance(cell, DefinitionList):
                lines += [f"{indent}  {line}" for line in cell.render_text().splitlines()]
        return lines

    def _render_row_html(self, row: Sequence[Block]) -> Markup:
        is_heading = len(row) == 1 and not self.header
        template = Markup('<td class="group" colspan="9">{}</td>' if is_heading else "<td>{}</td>")
        cells_html = _join_html(template.format(cell.render_html()) for cell in row)
        return Markup("<tr>{}</tr>").format(cells_html)


@cache
def _load_stylesheet() -> Markup:
    """Return blocks.css on one line."""
    return Markup(" ".join(Path(__file__).with_suffix(".css").read_text().split()))


@dataclass
class View:
    """A complete notebook output: a title and its blocks. IPython can display it."""

    title: str
    blocks: list[Block] = field(default_factory=list)
    severity: str = "plain"

    def render_text(self) -> str:
        """Return the title and the non-empty blocks, each starting on a new line."""
        texts = [self.title, *(block.render_text() for block in self.blocks)]
        return "\n".join(filter(None, texts))

    def render_html(self) -> Markup:
        """Return self-contained HTML, including the stylesheet."""
        body_html = _join_html(
            Markup("<p>{}</p>").format(block.render_html())
            if isinstance(block, Text | Line | Link)
            else block.render_html()
            for block in self.blocks
        )
        # The two *_ignore classes stop MathJax from typesetting $...$ in a task's output.
        template = Markup(
            '<style>{stylesheet}</style><div class="dl {severity} tex2jax_ignore mathjax_ignore">'
            '<div class="title">{icon}{title}</div>{body}</div>'
        )
        return template.format(
            stylesheet=_load_stylesheet(),
            severity=self.severity,
            icon=_ICON_BY_SEVERITY.get(self.severity, ""),
            title=render_inline_code(self.title),
            body=body_html,
        )

    def __repr__(self) -> str:
        return self.render_text()

    def _repr_html_(self) -> str:
        return str(self.render_html())
