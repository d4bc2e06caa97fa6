"""grades.csv and the class page."""

from codecs import BOM_UTF8

from support.classroom import make_stub_notebook


def test_grades_csv_byte_order_mark(harness):
    harness.grade({"zoë.ipynb": make_stub_notebook(0, "passed")})
    content = (harness.output_directory / "grades.csv").read_bytes()
    assert content.startswith(BOM_UTF8 + b"student,id,score,max_score,0.1,0.2,late,seed,note\n")
    assert "\nzoë,,1,2,1,0,".encode() in content


def test_overridden_failure_is_counted(harness):
    harness.grade({"ada.ipynb": make_stub_notebook(0, "passed", "passed")})
    assert "No answer failed" in harness.read_output("class.html")
    harness.grade({"bo.ipynb": make_stub_notebook(0, "passed", "failed")})
    override = '[[override]]\nstudent = "bo"\nexercise = "0.2"\npoints = 0.5'
    harness.write_file("out/marking.toml", override)
    assert harness.grade() == {"ada": "2", "bo": "1.5"}
    class_page = harness.read_output("class.html")
    assert "No answer failed" not in class_page
    assert '<td class="figure">1</td><td>0.2</td>' in class_page
    assert ">50%<" in class_page
