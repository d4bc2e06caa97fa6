"""Compares the outputs of an executed notebook with the outputs stored in its solution."""

import difflib

from daglab.authoring.stored_outputs import sanitize_output


def get_plain_text(cells):
    """Return the text/plain representation of every display output of `cells`."""
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    return "\n".join(output.get("data", {}).get("text/plain", "") for output in outputs)


def get_output_lines(cell):
    """Return the sanitized lines of the displays, streams and errors of `cell`."""
    texts = []
    for output in cell.outputs:
        if output.output_type == "error":
            texts.append(f"{output.ename}: {output.evalue}")
        else:
            texts.append(output.data.get("text/plain", "") if "data" in output else output.text)
    return [line for text in texts for line in sanitize_output(text).splitlines()]


def find_differing_cells(stored_cells, executed_cells, get_lines=get_output_lines):
    """Return a unified diff, by cell id, for each cell whose outputs differ."""
    diffs_by_cell_id = {}
    for stored_cell, executed_cell in zip(stored_cells, executed_cells, strict=True):
        tags = stored_cell.metadata.get("tags", [])
        if stored_cell.cell_type != "code" or "nbval-ignore-output" in tags:
            continue
        diff_lines = difflib.unified_diff(
            get_lines(stored_cell),
            get_lines(executed_cell),
            f"{stored_cell.id}, stored",
            f"{stored_cell.id}, executed",
            lineterm="",
        )
        if diff := "\n".join(diff_lines):
            diffs_by_cell_id[stored_cell.id] = diff
    return diffs_by_cell_id
