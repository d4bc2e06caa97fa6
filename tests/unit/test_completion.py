"""Tab completion and Shift-Tab help in `%%dag` cells."""

import inspect

import pytest

import daglab
from daglab.notebook.commands import completion
from daglab.storage import Bucket

CELL_HEADER = """\
%%dag a.py
import airflow.sdk as sdk
from airflow.sdk import DAG, Asset, PartitionedAssetTimetable, TaskGroup, asset, dag, task
from shop import prices
my_total = 1
"""


@pytest.fixture(autouse=True)
def workspace_with_helper_module(tmp_path, monkeypatch):
    (tmp_path / "dags/shop").mkdir(parents=True)
    (tmp_path / "dags/shop/prices.py").write_text('def net(gross):\n    """Without tax."""\n')
    monkeypatch.setenv("DAGLAB_WORKSPACE", str(tmp_path))


def complete_text(typed_text):
    code = CELL_HEADER + typed_text
    return completion.get_completions(code, len(code))


def list_keywords(typed_text):
    return [
        name.removesuffix("=")
        for name in complete_text(typed_text)["matches"]
        if name.endswith("=")
    ]


def get_help_text(typed_text):
    code = CELL_HEADER + typed_text
    return completion.get_help(code, len(code))["data"]["text/plain"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preceding_text", "prefix", "expected_match"),
    [
        ("", "my_", "my_total"),
        ("prices.", "n", "net"),
        ("@dag(", "sch", "schedule="),
        ("@task(", "retr", "retries="),
        ("DAG(", "my_", "my_total"),
        ("with DAG(\n    'a',  # the id\n    ", "sch", "schedule="),
        ("{'total': 1}[", "'to", "'total'"),
    ],
)
def test_completion(preceding_text, prefix, expected_match):
    reply = complete_text(preceding_text + prefix)
    assert expected_match in reply["matches"]
    assert reply["cursor_start"] == len(CELL_HEADER + preceding_text)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed_text", "expected_keywords"),
    [
        ("PartitionedAssetTimetable(asset", ["assets"]),
        ("Asset(", ["name", "uri", "group", "extra", "watchers", "access_control"]),
        ("Asset('orders', group='a', ", ["uri", "extra", "watchers", "access_control"]),
        ("DAG(schedule=[Asset(ur", ["uri"]),
        ("sdk.DAG('a', time", []),  # `timetable` and `timezone` are not constructor parameters
        ("DAG('a', tags=['x', sch", []),
        ("TaskGroup(group_", ["group_id", "group_display_name"]),
        ("@asset.multi(out", ["outlets"]),
    ],
)
def test_attrs_class_keywords(typed_text, expected_keywords):
    assert list_keywords(typed_text) == expected_keywords


@pytest.mark.slow
@pytest.mark.parametrize("typed_text", ["prices.net", "prices.net(", "prices.net(1, "])
def test_function_help(typed_text):
    assert get_help_text(typed_text) == "net(gross)\n\nWithout tax."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed_text", "expected_parameter"),
    [
        ("Asset(", "uri: str | ObjectStoragePath | None = None"),
        ("Asset", "name: str | None = None"),
        ("with DAG('a', ", "schedule: ScheduleArg = None"),
        ("PartitionedAssetTimetable(", "assets: BaseAsset"),
    ],
)
def test_attrs_class_help(typed_text, expected_parameter):
    help_text = get_help_text(typed_text)
    assert expected_parameter in help_text
    assert "attrs." not in help_text
    assert "NOTHING" not in help_text


@pytest.mark.parametrize("code", ["import a", "%%dag a.p", "%%dag a.sql\nSEL"])
def test_other_cells_are_ignored(code):
    assert completion.get_completions(code, len(code)) is None


def test_public_function_annotations_evaluate():
    public_objects = [getattr(daglab, name) for name in dir(daglab)]
    for function in filter(inspect.isfunction, [*public_objects, *vars(Bucket).values()]):
        assert str(inspect.signature(function)).startswith("(")
