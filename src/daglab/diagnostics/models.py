"""Diagnostic rules, their matches, and the diagnostics that users see."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from daglab.trace_models import SourceLocation


@dataclass(frozen=True)
class Match:
    """One occurrence of a rule's symptom.

    `observation` states the facts of this occurrence, and precedes the rule's general explanation.
    `explanation` and `fix` replace the rule's texts, unless they are None.
    """

    observation: str = ""
    location: SourceLocation | None = None
    explanation: str | None = None
    fix: str | None = None


@dataclass(frozen=True)
class Diagnostic:
    """The message for one match. `fix` is empty for a fact that is not a mistake."""

    rule_id: str
    cause: str
    fix: str
    lesson: int
    location: SourceLocation | None
    location_text: str = ""  # `location` as the user's editor or notebook numbers it

    @property
    def advice(self) -> str:
        """The fix, and the lesson that covers the subject."""
        return f"{self.fix} See lesson {self.lesson:02}."

    def __str__(self) -> str:
        if not self.fix:
            return f"{self.cause} (Lesson {self.lesson:02})"
        if self.location_text:
            return f"{self.cause} Location: {self.location_text}. {self.advice}"
        return f"{self.cause} {self.advice}"


type MatchFinder[T] = Callable[[T], Iterable[Match]]


@dataclass(frozen=True)
class Rule[T]:
    """A function that finds matches in a context of type T, and the general texts for them.

    `symptom`, `explanation` and `fix` are also the rule's row in docs/symptoms.md, so each must be
    complete without a match.
    """

    id: str
    symptom: str
    explanation: str
    fix: str
    lesson: int
    find_matches: MatchFinder[T]

    def build_diagnostic(self, match: Match) -> Diagnostic:
        """Combine the facts of `match` with the texts of this rule."""
        explanation = self.explanation if match.explanation is None else match.explanation
        return Diagnostic(
            rule_id=self.id,
            cause=f"{match.observation} {explanation}".strip(),
            fix=self.fix if match.fix is None else match.fix,
            lesson=self.lesson,
            location=match.location,
        )


@dataclass
class RuleGroup[T]:
    """Rules that take a context of type T, in the order in which they are applied."""

    title: str
    rules: list[Rule[T]] = field(default_factory=list)

    def register(
        self, rule_id: str, *, symptom: str, explanation: str, fix: str = "", lesson: int
    ) -> Callable[[MatchFinder[T]], MatchFinder[T]]:
        """Return a decorator that adds a function to this group as the rule `rule_id`.

        Omit `fix` for a rule that states a fact. `lesson` is the number of the related lesson.
        """

        def add_rule(find_matches: MatchFinder[T]) -> MatchFinder[T]:
            self.rules.append(Rule(rule_id, symptom, explanation, fix, lesson, find_matches))
            return find_matches

        return add_rule
