"""Reads and writes CSV tables, and keeps their delimiter and encoding."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

from daglab.errors import DaglabError
from daglab.grading.submissions.name_matching import normalize_text

MAX_HEADER_ROW_INDEX = 10
_DELIMITERS = ",;\t"
# Blackboard writes its tab-separated download as UTF-16.
_ENCODING_BY_BOM = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF8[:2]: "utf-8-sig"}


@dataclass
class Table:
    """The rows of a CSV file, of which the row at `header_index` is the header."""

    rows: list[list[str]]
    delimiter: str
    encoding: str
    header_index: int = 0

    @property
    def header(self) -> list[str]:
        """The column titles, without surrounding whitespace."""
        return [title.strip() for title in self.rows[self.header_index]]

    @property
    def data_rows(self) -> list[list[str]]:
        """The rows after the header, without empty rows and repetitions of the header."""
        header_row = self.rows[self.header_index]
        return [
            row
            for row in self.rows[self.header_index + 1 :]
            if any(map(str.strip, row)) and row != header_row
        ]

    def find_columns(self, *titles: str) -> list[int]:
        """Return the indexes of the columns with these `titles`, in the order of `titles`."""
        header = [_normalize_title(title) for title in self.header]
        return [
            index
            for title in map(_normalize_title, titles)
            for index, column_title in enumerate(header)
            if column_title == title
        ]

    def match_columns(self, pattern: re.Pattern[str]) -> dict[int, re.Match[str]]:
        """Return the match for each column title that matches `pattern`, by column index."""
        matches = enumerate(map(pattern.fullmatch, self.header))
        return {index: match for index, match in matches if match}

    def get_values(self, row: list[str], *titles: str) -> tuple[str, ...]:
        """Return the non-empty values of `row` in the columns with these `titles`."""
        return tuple(filter(None, (get_cell(row, index) for index in self.find_columns(*titles))))

    def get_first_value(self, row: list[str], *titles: str) -> str:
        """Return the first result of `get_values`, or "" if there is none."""
        return next(iter(self.get_values(row, *titles)), "")

    def to_bytes(self) -> bytes:
        """Return the rows as CSV, with this table's delimiter and encoding."""
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.delimiter).writerows(self.rows)
        return buffer.getvalue().encode(self.encoding)


def _normalize_title(title: str) -> str:
    return normalize_text(title).replace(" ", "")


def iter_candidate_tables(content: bytes) -> Iterator[Table]:
    """Yield `content` parsed with each delimiter, and with each of its first rows as the header.

    For each header row, the delimiter that gives the most columns comes first. Raise DaglabError
    if `content` is not CSV text.
    """
    encoding = _ENCODING_BY_BOM.get(content[:2], "utf-8")
    try:
        text = content.decode(encoding)
        rows_by_delimiter = {
            delimiter: list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))
            for delimiter in _DELIMITERS
        }
    except UnicodeDecodeError:
        raise DaglabError("the file is not UTF-8 text. Save the file as 'CSV UTF-8'") from None
    except csv.Error as error:
        raise DaglabError(f"the file is not valid CSV ({error}). Export the file again") from None
    for header_index in range(MAX_HEADER_ROW_INDEX):
        tables = [
            Table(rows, delimiter, encoding, header_index)
            for delimiter, rows in rows_by_delimiter.items()
            if len(rows) > header_index
        ]
        yield from sorted(tables, key=lambda table: -len(table.header))


def get_cell(row: list[str], index: int) -> str:
    """Return the stripped value at `index`, or "" if `row` is shorter."""
    return row[index].strip() if index < len(row) else ""


def strip_decimal_zeros(text: str) -> str:
    """Return a numeric id without the ".0" or ",00" that a spreadsheet can append."""
    return re.sub(r"^([0-9]+)[.,]0{1,2}$", r"\1", text)
