"""Parses a class list: one name per line, or a CSV file with a header."""

from collections import Counter

from daglab.errors import DaglabError
from daglab.grading.submissions.csv_tables import Table, iter_candidate_tables, strip_decimal_zeros
from daglab.grading.submissions.name_matching import split_words
from daglab.grading.submissions.person import Person

_NAME_TITLES = ("name", "full name", "student", "student name")
_NAME_PART_TITLES = ("first name", "given name", "last name", "surname", "family name")
_ID_TITLES = ("id", "student id", "student number", "id number", "canvas_user_id", "user_id")
_LOGIN_TITLES = ("login", "login_id", "username", "email", "email address")
_GROUP_TITLES = ("group", "team", "group_name")
_FILE_TITLES = ("file", "files", "anonymous id")


def parse_roster(content: bytes) -> list[Person]:
    """Return the people in the class list `content`.

    Raise DaglabError if the list is empty, has no name column, or has duplicate rows.
    """
    people = [person for person in _parse_people(content) if split_words(person.name)]
    if not people:
        raise DaglabError("the class list has no names. Write one name per line")
    for (_, key), row_count in Counter(person.key for person in people).items():
        if row_count > 1:
            raise DaglabError(
                f"{row_count} rows of the class list have the name or id {key!r}. Add a column "
                "`id` with a unique value for each student"
            )
    return people


def _parse_people(content: bytes) -> list[Person]:
    tables = list(iter_candidate_tables(content))
    for table in tables:
        if table.find_columns(*_NAME_TITLES, *_NAME_PART_TITLES):
            return [_parse_person(table, row) for row in table.data_rows]
    return _parse_name_lines(tables[0]) if tables else []


def _parse_person(table: Table, row: list[str]) -> Person:
    ids = [strip_decimal_zeros(text) for text in table.get_values(row, *_ID_TITLES, *_LOGIN_TITLES)]
    person_id = ids[0] if ids else ""
    full_name = table.get_first_value(row, *_NAME_TITLES)
    name_parts = table.get_values(row, *_NAME_PART_TITLES)
    file_names = "|".join(table.get_values(row, *_FILE_TITLES)).split("|")
    return Person(
        name=full_name or " ".join(name_parts) or person_id,
        id=person_id,
        logins=tuple(ids[1:]),
        group=table.get_first_value(row, *_GROUP_TITLES),
        files=tuple(filter(None, map(str.strip, file_names))),
    )


def _parse_name_lines(table: Table) -> list[Person]:
    """Return one person for each non-empty line of a `table` that has no header."""
    people = []
    for line_number, row in enumerate(table.rows, start=1):
        values = [value.strip() for value in row if value.strip()]
        if len(values) > 1:
            raise DaglabError(
                f"line {line_number} has {len(values)} columns, but no column has the title "
                "`name`. Add a header line such as `name,id,group`"
            )
        people += [Person(value) for value in values]
    return people
