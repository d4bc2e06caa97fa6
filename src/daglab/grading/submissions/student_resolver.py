"""Assigns uploads to students, from the senders of all uploads and the roster."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from daglab.errors import DaglabError
from daglab.file_io import compute_digest
from daglab.grading.submissions import roster_matching
from daglab.grading.submissions.models import Lms, Sender, Upload
from daglab.grading.submissions.name_matching import (
    normalize_text,
    replace_unprintable,
    split_words,
)
from daglab.grading.submissions.person import Person
from daglab.grading.submissions.roster_matching import AttributionError

MAX_LISTED_PATHS = 10
_MAX_SLUG_NAME_LENGTH = 40
REMEDIES = """\
Identify the students in one of these ways, and then run the command again:
  - Rename the files, or move them into one directory per student.
  - Grade one file or directory with `--student NAME`.
  - Add `--class-list FILE`: one name per line, or a CSV file with the columns name, id, group and
    file. The `file` column assigns a file name or a directory name to a student."""


@dataclass(eq=False)
class Student:
    """A person with at least one upload."""

    person: Person
    uploads: list[Upload]  # includes the uploads of the student's group
    senders: set[Sender]  # the senders that name this student, and not a group
    is_listed: bool = False  # True if the student is in the gradebook or the class list

    def __str__(self) -> str:
        return str(self.person)

    @property
    def aliases(self) -> set[str]:
        """Every name and id that grades.csv can have shown for this student."""
        aliases = {self.person.name, self.person.id, str(self.person)}
        for sender in self.senders:
            aliases.update((sender.name, sender.id, str(sender)))
        return aliases - {""}

    @property
    def group_aliases(self) -> set[str]:
        """The names of the student's group. The group id is omitted: it can equal a student id."""
        aliases = {self.person.group}
        for sender in {upload.sender for upload in self.uploads} - self.senders:
            aliases.update((sender.name, str(sender)))
        return aliases - {""}

    @property
    def slug(self) -> str:
        """A safe file name that is unique in the class, also on a case-insensitive file system."""
        name, person_id = self.person.name, self.person.id
        stem = re.sub(r"\W+", "-", name.lower()).strip("-")[:_MAX_SLUG_NAME_LENGTH] or "student"
        if re.fullmatch("[0-9a-z]{1,20}", person_id):
            return f"{stem}-{person_id}"
        if stem == name and not person_id:
            return stem
        return f"{stem}-{compute_digest([name, person_id])[:8]}"


class Conflict(NamedTuple):
    """Uploads whose students cannot be determined, with the reason for the instructor."""

    reason: str
    uploads: Sequence[Upload]


class UnresolvedSubmissionsError(DaglabError):
    """The students of some uploads cannot be determined, so nothing is graded."""

    def __init__(self, conflicts: Iterable[Conflict]) -> None:
        paths_by_reason: dict[str, set[str]] = {}
        for reason, uploads in conflicts:
            paths_by_reason.setdefault(reason, set()).update(upload.path for upload in uploads)
        lines = ["Cannot determine the student of some files. Nothing was graded or stored."]
        for reason, paths in paths_by_reason.items():
            lines.append(f"  {reason[0].upper()}{reason[1:]}:")
            lines += [f"    {path}" for path in sorted(paths)[:MAX_LISTED_PATHS]]
            if len(paths) > MAX_LISTED_PATHS:
                lines.append(f"    and {len(paths) - MAX_LISTED_PATHS} more")
        super().__init__("\n".join([*map(replace_unprintable, lines), REMEDIES]))


def resolve_students(uploads: Collection[Upload], roster: Sequence[Person]) -> list[Student]:
    """Return the students who have `uploads`, sorted by name.

    `roster` has the people of the gradebook and the class list. Raise UnresolvedSubmissionsError
    if an upload cannot be attributed.
    """
    resolver = StudentResolver(uploads, roster)
    conflicts = [
        Conflict(error.reason, [upload, *error.related_uploads])
        for upload, error in resolver.errors.items()
    ]
    conflicts += resolver.find_conflicts()
    if conflicts:
        raise UnresolvedSubmissionsError(conflicts)
    return resolver.list_students()


class StudentResolver:
    """Attributes each of `uploads` to people, and records in `errors` those that it cannot."""

    def __init__(self, uploads: Collection[Upload], roster: Sequence[Person]) -> None:
        self.errors: dict[Upload, AttributionError] = {}
        self._roster = roster
        self._unlisted_people: dict[tuple[Lms, str], Person] = {}
        self._individual_uploads: dict[Person, list[Upload]] = {}
        self._all_uploads: dict[Person, list[Upload]] = {}  # with the uploads of the group
        self._common_words = _find_common_words(uploads)
        self._named_sender_by_anonymous_sender = _map_anonymous_senders(uploads)
        for upload in sorted(uploads, key=_get_upload_sort_key):
            try:
                self._attribute_upload(upload)
            except AttributionError as error:
                self.errors[upload] = error

    def list_students(self) -> list[Student]:
        """Return the students who have an attributed upload, sorted by name."""
        unlisted_people = set(self._unlisted_people.values())
        students = [
            Student(
                person,
                uploads,
                senders={upload.sender for upload in self._individual_uploads.get(person, [])},
                is_listed=person not in unlisted_people,
            )
            for person, uploads in self._all_uploads.items()
        ]
        students.sort(key=lambda student: (student.person.name.casefold(), student.person.id))
        return students

    def find_conflicts(self) -> list[Conflict]:
        """Return the attributions that contradict each other."""
        return [*self._find_duplicate_names(), *self._find_split_groups()]

    def _get_sender(self, upload: Upload) -> Sender:
        return self._named_sender_by_anonymous_sender.get(upload.sender, upload.sender)

    def _attribute_upload(self, upload: Upload) -> None:
        sender = self._get_sender(upload)
        owners = []
        if not upload.assigned:
            owners = roster_matching.match_file_column(sender, upload.path, self._roster)
        for label in roster_matching.list_sender_labels(sender):
            owners = owners or roster_matching.list_group_members(label, self._roster)
        if not owners:
            person = self._resolve_person(sender, upload)
            self._individual_uploads.setdefault(person, []).append(upload)
            owners = [person]
        # Moodle names a group's upload after the group, so a member's upload is individual there.
        if len(owners) == 1 and owners[0].group and sender.system is not Lms.MOODLE:
            owners = roster_matching.list_group_members(owners[0].group, self._roster)
        for owner in owners:
            self._all_uploads.setdefault(owner, []).append(upload)

    def _resolve_person(self, sender: Sender, upload: Upload) -> Person:
        """Return the known person that `sender` names, or create an unlisted person."""
        try:
            if sender.system is Lms.NONE:
                person = self._match_path_sender(sender)
            else:
                person = self._match_lms_sender(sender)
        except AttributionError:
            if not upload.migrated:
                raise
            # A format 1 grade keeps the name under which it was stored.
            name = str(sender)
            return self._unlisted_people.setdefault((sender.system, name), Person(name))
        if person:
            return person
        key = sender.system, sender.id or normalize_text(sender.name).replace("-", " ")
        if sender.system is Lms.NONE and key not in self._unlisted_people:
            if not sender.name:
                raise AttributionError("the path does not identify a student")
            if self._roster and not upload.migrated:
                raise AttributionError(
                    f"the name `{sender.name}` is not in the gradebook or the class list",
                    roster_matching.list_similar_people(sender, self._roster),
                )
        return self._unlisted_people.setdefault(key, Person(sender.name, sender.id, sender.system))

    def _match_lms_sender(self, sender: Sender) -> Person | None:
        if person := roster_matching.match_lms_sender(sender, self._roster):
            return person
        person = self._unlisted_people.get((sender.system, sender.id))
        if person and not sender.anonymous and not person.has_name(sender.name):
            reason = (
                f"the id {sender.id} occurs with two names, `{person.name}` and `{sender.name}`"
            )
            raise AttributionError(reason, [person], self._individual_uploads[person])
        return person

    def _match_path_sender(self, sender: Sender) -> Person | None:
        # Only a complete roster can show that a partial name is unique.
        person = roster_matching.match_path_labels(
            sender, self._roster, allow_partial_names=True, common_words=self._common_words
        )
        if person:
            return person
        lms_people = [
            person for person in self._unlisted_people.values() if person.system is not Lms.NONE
        ]
        return roster_matching.match_path_labels(
            sender, lms_people, allow_partial_names=False, common_words=self._common_words
        )

    def _find_duplicate_names(self) -> Iterator[Conflict]:
        """Yield a conflict for each person whose name matched several ids of the same LMS."""
        for person, uploads in self._individual_uploads.items():
            senders = map(self._get_sender, uploads)
            ids = {(sender.system, sender.id.casefold()) for sender in senders if sender.id}
            if len(ids) > len({system for system, _ in ids}):
                yield Conflict(f"files with different ids match the name of {person}", uploads)

    def _find_split_groups(self) -> Iterator[Conflict]:
        """Yield a conflict for each group whose members submitted different work for one lesson."""
        uploads_by_group_and_lesson: dict[tuple[str, int], list[tuple[Person, Upload]]] = {}
        for person, uploads in self._individual_uploads.items():
            for upload in uploads:
                if not person.group or upload.assigned or upload.sender.system is Lms.MOODLE:
                    continue
                for lesson in upload.lessons:
                    uploads_by_group_and_lesson.setdefault((person.group, lesson), []).append(
                        (person, upload)
                    )
        for (group, _), member_uploads in uploads_by_group_and_lesson.items():
            members = {person for person, _ in member_uploads}
            uploads = [upload for _, upload in member_uploads]
            if len(members) > 1 and len({upload.digest for upload in uploads}) > 1:
                reason = (
                    f"several members of the group {group} submitted different work. If the "
                    "members do not share a grade, remove the groups from the class list"
                )
                yield Conflict(reason, uploads)


def _get_upload_sort_key(upload: Upload) -> tuple[object, ...]:
    """Sort LMS senders with full names first, because later senders are matched against them."""
    sender = upload.sender
    rank = (sender.system is Lms.NONE, sender.anonymous, sender.name == sender.id)
    return (*rank, not upload.migrated, sender, upload.time, upload.path)


def _map_anonymous_senders(uploads: Collection[Upload]) -> dict[Sender, Sender]:
    """Map each anonymous Canvas sender to the named sender of the same attachment."""
    named_senders = {
        (upload.number, upload.digest): upload.sender
        for upload in uploads
        if upload.number and not upload.sender.anonymous
    }
    return {
        upload.sender: named_senders[upload.number, upload.digest]
        for upload in uploads
        if upload.sender.anonymous and (upload.number, upload.digest) in named_senders
    }


def _find_common_words(uploads: Collection[Upload]) -> set[str]:
    """Return the words that most sender names contain, overall or in one download.

    The title of the assignment is an example.
    """
    names_by_download: dict[str | None, set[tuple[str, ...]]] = {}
    for upload in uploads:
        for download_path in (None, upload.download_path):
            names_by_download.setdefault(download_path, set()).add(split_words(upload.sender.name))
    common_words = set()
    for names in names_by_download.values():
        word_counts = Counter(word for name in names for word in set(name))
        common_words |= {
            word for word, count in word_counts.items() if count > max(1, len(names) / 2)
        }
    return common_words
