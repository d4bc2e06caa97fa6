"""Finds the people in a roster that a sender's name or id refers to."""

from collections.abc import Callable, Collection, Sequence

from daglab.grading.submissions.models import Lms, Sender, Upload
from daglab.grading.submissions.name_matching import (
    has_two_words_of,
    is_index_label,
    is_same_id,
    is_same_name,
    is_word_subset,
    join_words,
    normalize_text,
    split_words,
)
from daglab.grading.submissions.person import Person

# A shorter number in a file name is more often a lesson or a version than an id.
_MIN_ID_LENGTH = 3


class AttributionError(Exception):
    """An upload cannot be attributed to a student.

    `candidates` are the people to whom it can belong. `related_uploads` conflict with it.
    """

    def __init__(
        self, reason: str, candidates: Sequence[Person] = (), related_uploads: Sequence[Upload] = ()
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.candidates = candidates
        self.related_uploads = related_uploads


def list_sender_labels(sender: Sender) -> list[str]:
    """Return the name and those inner names of `sender` that can name a person or a group."""
    inner_names = [name for name in sender.inner_names if not is_index_label(name)]
    return [sender.name, *inner_names] if sender.name else inner_names


def match_file_column(sender: Sender, path: str, people: Sequence[Person]) -> list[Person]:
    """Return the `people` whose `file` column names `sender`, `path` or a component of `path`."""
    names = {normalize_text(name) for name in (sender.name, str(sender), path, *path.split("/"))}
    return [
        person
        for person in people
        if any(value == sender.id or normalize_text(value) in names for value in person.files)
    ]


def list_group_members(group_name: str, people: Sequence[Person]) -> list[Person]:
    """Return the `people` in `group_name`. Raise AttributionError if several groups match."""
    members = [
        person
        for person in people
        if person.group and join_words(person.group) == join_words(group_name)
    ]
    groups = sorted({normalize_text(person.group) for person in members})
    if len(groups) > 1:
        reason = f"the name `{group_name}` matches several groups: {', '.join(groups)}"
        raise AttributionError(reason, members)
    return members


def match_lms_sender(sender: Sender, people: Sequence[Person]) -> Person | None:
    """Return the person with the LMS id of `sender`, or else the person with that name.

    Raise AttributionError if the id belongs to a person with another name, or if several match.
    """
    for person in people:
        if person.system is sender.system and is_same_id(person.id, sender.id):
            if _is_consistent_name(sender, person):
                return person
            raise AttributionError(
                f"the id {sender.id} belongs to {person.name}, but the file name has "
                f"`{sender.name}`. If that name is a group, list the members in --class-list",
                [person],
            )
    if sender.anonymous:
        return None
    # These people have no id of the sender's LMS, but a class list can contain the same number.
    name_matches = [
        person
        for person in people
        if person.system is not sender.system
        and (
            person.has_name(sender.name)
            or (person.has_id(sender.id) and _is_consistent_name(sender, person))
        )
    ]
    id_matches = [person for person in name_matches if person.has_id(sender.id)]
    exact_matches = [person for person in name_matches if is_same_name(person.name, sender.name)]
    return _get_single_match(sender.name, id_matches or exact_matches or name_matches)


def _is_consistent_name(sender: Sender, person: Person) -> bool:
    """Return whether the name of `sender` confirms a match of its id with `person`."""
    if sender.system is Lms.MOODLE and sender.anonymous:
        return True
    # Canvas joins the sortable name, which can add or omit a middle name or a suffix such as "Jr.".
    if sender.system is Lms.CANVAS and has_two_words_of(sender.name, person.name):
        return True
    return person.has_name(sender.name)


def match_path_labels(
    sender: Sender,
    people: Sequence[Person],
    allow_partial_names: bool,
    common_words: Collection[str],
) -> Person | None:
    """Return the person that the labels of the non-LMS `sender` name, or None.

    With `allow_partial_names`, a part of a name is sufficient. `common_words` occur in most file
    names and identify nobody. Raise AttributionError if the labels name several people.
    """
    labels = list_sender_labels(sender)
    matches = [_match_label(label, people, allow_partial_names, common_words) for label in labels]
    if allow_partial_names and not any(matches):
        ignored_words = set(common_words) - _list_name_words(people)
        for label in labels:
            words = [word for word in split_words(label) if word not in ignored_words]
            matches.append(_match_label(" ".join(words), people, True, common_words))
    return _get_single_match("/".join(labels), list(dict.fromkeys(filter(None, matches))))


def list_similar_people(sender: Sender, people: Sequence[Person]) -> list[Person]:
    """Return the `people` whose name has a word in common with a label of `sender`."""
    words = {word for label in list_sender_labels(sender) for word in split_words(label)}
    return [person for person in people if not words.isdisjoint(split_words(person.name))]


def _list_name_words(people: Sequence[Person]) -> set[str]:
    return {word for person in people for word in split_words(person.name)}


def _get_single_match(name: str, matches: Sequence[Person]) -> Person | None:
    if len(matches) > 1:
        people_text = "; ".join(map(str, matches))
        raise AttributionError(
            f"the name `{name}` matches several students: {people_text}", matches
        )
    return matches[0] if matches else None


def _match_label(
    label: str, people: Sequence[Person], allow_partial_names: bool, common_words: Collection[str]
) -> Person | None:
    """Return the person whose id or name is in `label`. Raise AttributionError on a conflict."""
    if not label:
        return None
    name_matches = _match_name(label, people, allow_partial_names)
    name_words = _list_name_words(people)
    candidate_ids = [
        word
        for word in split_words(label)
        if len(word) >= _MIN_ID_LENGTH and word not in name_words
    ]
    id_matches = [person for person in people if any(map(person.has_id, candidate_ids))]
    person = _get_single_match(label, id_matches)
    if person is None:
        return _get_single_match(label, name_matches)
    label_words = [
        word
        for word in split_words(label)
        if word.isalpha() and len(word) > 1 and word not in common_words
    ]
    person_text = "".join(map(join_words, (person.name, *person.ids)))
    is_consistent = not label_words or any(
        word in person_text or person.has_name(word) for word in label_words
    )
    if not is_consistent or (name_matches and person not in name_matches):
        reason = f"`{label}` contains an id of {person}, but a different name"
        raise AttributionError(reason, [person, *name_matches])
    return person


def _match_name(label: str, people: Sequence[Person], allow_partial_names: bool) -> list[Person]:
    """Return the `people` that the most reliable applicable rule matches with `label`."""

    def is_exact_match(person: Person) -> bool:
        return is_same_name(person.name, label) or label in (str(person), person.id)

    def is_login_or_name_word(person: Person) -> bool:
        # A login such as `ada` is not more reliable than another student's first name.
        is_name_word = join_words(label) in split_words(person.name)
        return person.has_id(label) or (allow_partial_names and is_name_word)

    def has_full_name_in_label(person: Person) -> bool:
        return len(split_words(person.name)) > 1 and is_word_subset(person.name, label)

    def has_label_in_name(person: Person) -> bool:
        return is_word_subset(label, person.name)

    def has_name_in_label(person: Person) -> bool:
        return is_word_subset(person.name, label)

    rules: list[Callable[[Person], bool]] = [
        is_exact_match,
        is_login_or_name_word,
        has_full_name_in_label,
    ]
    if allow_partial_names:
        rules += [has_label_in_name, has_name_in_label]
    for rule in rules:
        if matches := list(filter(rule, people)):
            return matches
    return []
