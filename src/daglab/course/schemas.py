"""Schemas of the TOML files in course/. docs/writing-a-lesson.md describes their keys."""

from pydantic import BaseModel, ConfigDict, RootModel


class CourseSettings(BaseModel):
    """The content of course.toml."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    extends_daglab: bool = False
    bucket: str = ""
    helpers: list[str] = []
    first_dags: list[str] = []
    xcom_allow_list: list[str] = []
    other_python: str = ""
    pools: dict[str, int] = {}
    variables: dict[str, str] = {}

    def merge(self, extension: CourseSettings) -> CourseSettings:
        """Return these settings with the lists and tables of `extension` added."""
        return CourseSettings(
            bucket=self.bucket or extension.bucket,
            helpers=self.helpers + extension.helpers,
            first_dags=self.first_dags + extension.first_dags,
            xcom_allow_list=self.xcom_allow_list + extension.xcom_allow_list,
            other_python=self.other_python or extension.other_python,
            pools=self.pools | extension.pools,
            variables=self.variables | extension.variables,
        )


class _WithheldEntry(BaseModel):
    """The texts of one exercise that a handout omits."""

    model_config = ConfigDict(extra="forbid")

    last_hint: str
    why: str


class _QuestionEntry(BaseModel):
    """`right` is the correct letter. Every other key is a letter, with its feedback as value."""

    model_config = ConfigDict(extra="allow")

    right: str


HintsFile = RootModel[dict[int, list[str]]]
WithheldFile = RootModel[dict[int, _WithheldEntry]]
QuestionsFile = RootModel[dict[int, _QuestionEntry]]
