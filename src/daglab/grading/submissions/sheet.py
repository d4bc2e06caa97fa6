"""The LMS-independent model of a gradebook sheet."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from daglab.errors import DaglabError
from daglab.grading.submissions.csv_tables import Table
from daglab.grading.submissions.name_matching import normalize_text
from daglab.grading.submissions.person import Person


@dataclass
class Row:
    """The row of one student in a gradebook sheet."""

    person: Person
    cells: list[str]
    max_points_text: str  # as written in the sheet; empty if the sheet has no maximum
    exemption: str = ""  # the reason why this student must not get a score

    def __post_init__(self) -> None:
        text = self.max_points_text
        if re.fullmatch(r"[0-9]+[.,][0-9]{3}", text):
            raise DaglabError(
                f"the maximum grade {text!r} is ambiguous: the separator can be a decimal or a "
                "thousands separator. Write the number with two decimal places, such as 10.00"
            )
        if text and not re.fullmatch(r"[0-9]+([.,][0-9]+)?", text):
            raise DaglabError(
                f"the maximum grade {text!r} is not a number such as 10.00. Set the assignment "
                "to use points in the LMS, and export the sheet again"
            )

    @property
    def max_points(self) -> float:
        """The maximum grade, or 0 if the sheet has none."""
        return float(self.max_points_text.replace(",", ".") or 0)


@dataclass
class Sheet:
    """A parsed gradebook sheet, with the columns and rows that its LMS needs for an import."""

    table: Table
    grade_column: int
    rows: list[Row]
    key_columns: Collection[int]  # columns that identify a student or that the importer requires
    import_steps: Sequence[str]
    metadata_rows: list[list[str]] = field(default_factory=list)  # kept above the students

    def build_import_file(self, scores: Sequence[tuple[Row, str]]) -> bytes:
        """Return a CSV file with only the key columns, the grade column and the given rows.

        `scores` pairs each row with its formatted score, or with "" for a blank cell.
        """
        columns = sorted({*self.key_columns, self.grade_column})
        header_row = self.table.rows[self.table.header_index]
        output_rows = [_select_cells(row, columns) for row in (header_row, *self.metadata_rows)]
        for row, score in scores:
            cells = _select_cells(row.cells, columns)
            if self._has_decimal_comma(row):
                score = score.replace(".", ",")
            cells[columns.index(self.grade_column)] = score
            output_rows.append(cells)
        return Table(output_rows, self.table.delimiter, self.table.encoding).to_bytes()

    def _has_decimal_comma(self, row: Row) -> bool:
        if "," in row.max_points_text:
            return True
        return self.table.delimiter == ";" and "." not in row.max_points_text


def _select_cells(row: list[str], columns: Sequence[int]) -> list[str]:
    return [row[index] if index < len(row) else "" for index in columns]


def select_grade_column(
    table: Table, short_titles: Mapping[int, Collection[str]], column_title: str | None
) -> int:
    """Return the index of the column named `column_title`, or of the only candidate if it is None.

    `short_titles` maps the index of each candidate column to its alternative titles. Raise
    DaglabError unless exactly one candidate matches.
    """
    matching_indexes = [
        index
        for index, titles in short_titles.items()
        if column_title is None
        or normalize_text(column_title) in map(normalize_text, (table.header[index], *titles))
    ]
    if len(matching_indexes) == 1:
        return matching_indexes[0]
    if not short_titles:
        raise DaglabError(
            "the sheet has no assignment column. Create the assignment in the LMS, and export "
            "the sheet again"
        )
    if column_title is None:
        cause = f"the sheet has {len(matching_indexes)} assignment columns"
    else:
        cause = f"{len(matching_indexes)} columns have the title {column_title!r}"
    available_titles = ", ".join(repr(table.header[index]) for index in short_titles)
    raise DaglabError(f"{cause}. Pass --column with one of these titles: {available_titles}")
