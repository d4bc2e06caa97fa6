"""Property-based tests of parsers, comparison and rendering."""

import traceback
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daglab.airflow_client import tracebacks
from daglab.analysis import sources
from daglab.checking import same
from daglab.course.cells import normalize_file_text, parse_dag_cell
from daglab.file_io import write_atomic
from daglab.formatting import MAX_VALUE_LENGTH, format_value
from daglab.notebook.rendering.blocks import Code, Text, View
from daglab.notebook.rendering.graphviz import Diagram, Node

printable_text = st.text(
    st.characters(categories=("L", "N", "P", "S"), include_characters=" "), min_size=1
)
source_lines = st.lists(st.text("abc =()", max_size=8), max_size=4)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e9, 1e9) | st.text(),
    lambda children: (
        st.lists(children, max_size=4) | st.dictionaries(st.text(), children, max_size=4)
    ),
    max_leaves=8,
)


@given(source_lines, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\n", " \n\n"]))
def test_dag_cell_line_endings(body_lines, line_ending, prefix):
    source = prefix + line_ending.join(["%%dag  a.py ", *body_lines])
    assert parse_dag_cell(source) == ("a.py", normalize_file_text("\n".join(body_lines)))


@given(st.text("a_-./\\ \n\0", max_size=6))
def test_file_name_cannot_escape_directory(tmp_path_factory, stem):
    directory = tmp_path_factory.getbasetemp()
    if sources.DAG_FILE_NAME_PATTERN.fullmatch(f"{stem}.py"):
        assert (directory / f"{stem}.py").resolve().is_relative_to(directory.resolve())


@given(printable_text.map(str.strip).filter(bool), st.integers(0, 30))
def test_parse_import_error(message, blank_line_count):
    source = "\n" * blank_line_count + f"raise ValueError({message!r})"
    try:
        exec(compile(source, "/é x/dags/a.py", "exec"))
    except ValueError:
        failure = tracebacks.parse_traceback(traceback.format_exc())
    assert (failure.type, failure.message) == ("ValueError", message)
    assert [(frame.file, frame.line) for frame in failure.frames] == [
        ("a.py", blank_line_count + 1)
    ]


@given(json_values)
def test_equality_is_reflexive(value):
    assert same(value, value)
    assert not same([value], value)
    assert len(format_value(value)) < MAX_VALUE_LENGTH + 40


def test_equality_float_tolerance():
    assert same({"a": [0.1 + 0.2, 3]}, {"a": [0.3, 3.0]})
    assert not same(1234567.01, 1234567.02)
    assert not same(True, 1)
    assert not same(10**400, 1.0)
    assert not same(10**15 + 1, 10**15)


@given(printable_text)
def test_view_escapes_html(text):
    page = View("title", [Code(text), Text(text.replace("`", ""))]).render_html()
    block = ElementTree.fromstring(page[page.index("<div") :])
    assert [child.tag for child in block.iter()] == ["div", "div", "pre", "p"]
    assert (block[1].text or "") == text.rstrip()


def test_inline_code_markup():
    assert Text("a `<b>` & c").render_html() == "a <code>&lt;b&gt;</code> &amp; c"


@settings(max_examples=25)
@given(st.lists(printable_text.filter(str.strip), min_size=2, max_size=6), st.data())
def test_diagram_has_all_nodes_and_edges(node_labels, data):
    node_keys = st.sampled_from([str(index) for index in range(len(node_labels))])
    edges = data.draw(
        st.sets(st.tuples(node_keys, node_keys).filter(lambda pair: pair[0] != pair[1]))
    )
    nodes = {
        str(index): Node(label, cluster="g" if index % 2 else None)
        for index, label in enumerate(node_labels)
    }
    diagram = Diagram(nodes, {"g": Node("group")}, dict.fromkeys(sorted(edges), ""))
    svg = ElementTree.fromstring(diagram.render_svg("a picture"))
    rendered_labels = ["".join(element.text.split()) for element in svg.iter("text")]
    assert sorted(rendered_labels) == sorted(
        "".join(label.split()) for label in ["group", *node_labels]
    )
    assert len(svg.findall(".//g[@class='edge']")) == len(edges)


@pytest.mark.parametrize(
    "source",
    [
        "from airflow.sdk import asset\nasset.multi()",
        "from airflow.sdk import asset as a\na.multi()",
        "import airflow.sdk as s\ns.asset.multi()",
        "import airflow.sdk\nairflow.sdk.asset.multi()",
        "from airflow.sdk import *\nasset.multi()",
    ],
)
def test_airflow_name_with_any_import_style(source):
    assert "asset.multi" in sources.list_airflow_names(sources.parse_python(source))
    assert not sources.list_airflow_names(sources.parse_python(source.replace("airflow", "other")))


def test_helper_modules_in_packages(tmp_path):
    sources_by_module = {
        "a": "import b",
        "b": "from p import c\nimport a",
        "p/c": "from .e import x",
        "d": "",
        "p/e": "",
        "p/f": "",
        "p/__init__": "",
    }
    for module_path, source in sources_by_module.items():
        write_atomic(tmp_path / f"{module_path}.py", source)
    files = sources.read_file_with_helpers(tmp_path, "a.py")
    assert sorted(files) == ["a.py", "b.py", "p/__init__.py", "p/c.py", "p/e.py"]
