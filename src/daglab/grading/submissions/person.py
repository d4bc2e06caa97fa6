"""A person in a gradebook or a class list. The field names are stored in assignment.json."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from daglab.errors import DaglabError
from daglab.grading.submissions.models import Lms, format_name_with_id
from daglab.grading.submissions.name_matching import is_compatible_name, is_same_id, is_same_name


@dataclass(frozen=True)
class Person:
    """The name, ids and group of one student."""

    name: str
    id: str = ""
    system: Lms = Lms.NONE  # the LMS that issued `id`
    logins: tuple[str, ...] = ()  # other ids, user names and email addresses
    group: str = ""
    anonymous_name: str = ""  # the word that replaces the name in Moodle's anonymous marking
    files: tuple[str, ...] = ()  # the values in the `file` column of the class list

    def __str__(self) -> str:
        return format_name_with_id(self.name, self.id)

    @property
    def key(self) -> tuple[Lms, str]:
        """A key that is unique in a class."""
        return self.system, self.id or self.name

    @property
    def ids(self) -> tuple[str, ...]:
        """The id, the logins, and the local part of each email address."""
        local_parts = (login.partition("@")[0] for login in self.logins)
        return tuple(filter(None, (self.id, *self.logins, *local_parts)))

    def has_id(self, text: str) -> bool:
        """Return whether `text` is one of `ids`."""
        return any(is_same_id(text, person_id) for person_id in self.ids)

    def has_name(self, name: str) -> bool:
        """Return whether `name` is compatible with this person's name or one of `ids`."""
        known_names = (self.name, self.anonymous_name, *self.ids)
        return any(is_compatible_name(name, known_name) for known_name in known_names)


def merge_rosters(gradebook: Sequence[Person], class_list: Sequence[Person]) -> list[Person]:
    """Return the people of both lists, with ids, groups and files from `class_list` added.

    Raise DaglabError if a person in `class_list` matches several people in `gradebook`.
    """
    people = {person.key: person for person in gradebook}
    for listed_person in class_list:
        person = _find_in_gradebook(listed_person, gradebook) or listed_person
        people[person.key] = replace(
            person,
            logins=(*person.logins, *listed_person.ids),
            group=listed_person.group or person.group,
            files=listed_person.files,
        )
    return list(people.values())


def _find_in_gradebook(listed_person: Person, gradebook: Sequence[Person]) -> Person | None:
    """Return the gradebook person with the same id and name, or else with the same name."""
    matches = [
        person
        for person in gradebook
        if any(map(person.has_id, listed_person.ids)) and person.has_name(listed_person.name)
    ]
    if not matches:
        matches = [person for person in gradebook if is_same_name(person.name, listed_person.name)]
    if len(matches) > 1:
        raise DaglabError(
            f"{listed_person} in the class list matches {len(matches)} gradebook rows: "
            f"{' and '.join(map(str, matches))}. Add the correct id to the class list."
        )
    return matches[0] if matches else None
