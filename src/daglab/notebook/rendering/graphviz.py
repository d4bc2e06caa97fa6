"""Renders nodes, clusters and edges as SVG with Graphviz. blocks.css provides the colors."""

import re
import subprocess
import sysconfig
from dataclasses import dataclass, field
from enum import StrEnum
from html import escape
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

MAX_WIDTH_PX = 1150  # a wider diagram uses a top-to-bottom layout if that is narrower
_GRAPHVIZ_EXECUTABLE = Path(sysconfig.get_path("scripts"), "graphviz-pure")
_DEFAULT_ATTRIBUTES = """
graph [fontname=Courier fontsize=12 compound=true bgcolor=transparent style=rounded pad=0.05
       nodesep=0.17 ranksep=0.35]
node [fontname=Courier fontsize=12 shape=box height=0.3 margin="0.11,0.06"]
edge [arrowsize=0.6]
"""
_SVG_PATTERN = re.compile(r'<svg width="(\d+)pt" height="(\d+)pt"[^>]*>(.*)</svg>', re.DOTALL)
_UNUSED_SVG_PATTERN = re.compile(r'<!--.*?-->|<title>.*?</title>| id="\w+"|\n')


class EdgeStyle(StrEnum):
    """How an edge is drawn."""

    SOLID = "solid"
    DASHED = "dashed"
    TO_CLUSTER = "to_cluster"  # ends at the border of the head node's cluster


class _Layout(NamedTuple):
    width: int
    height: int
    svg_content: str


@dataclass
class Node:
    """A labeled box, or the label of a cluster."""

    title: str
    subtitle: str = ""
    css_class: str = "plain"  # a class in blocks.css
    cluster: str | None = None  # a key of `Diagram.clusters`
    url: str = ""

    @property
    def label_attribute(self) -> str:
        """The DOT `label` attribute, with the title and subtitle escaped."""
        label = escape(self.title) or " "
        if self.subtitle:
            label += f'<br/><font point-size="10">{escape(self.subtitle)}</font>'
        return f"label=<{label}>"


@dataclass
class Diagram:
    """A directed graph. The keys of `edges` are (tail, head) pairs of keys of `nodes`."""

    nodes: dict[str, Node] = field(default_factory=dict)
    clusters: dict[str, Node] = field(default_factory=dict)
    edges: dict[tuple[str, str], EdgeStyle] = field(default_factory=dict)

    def render_svg(self, description: str) -> Markup:
        """Return an `svg` element that has `description` as its accessible label."""
        layout = self._run_graphviz("LR")
        if layout.width > MAX_WIDTH_PX:
            layout = min(
                layout,
                self._run_graphviz("TB"),
                key=lambda candidate_layout: candidate_layout.width,
            )
        template = Markup(
            '<svg class="diagram" role="group" aria-label="{0}" width="{1}" height="{2}" '
            'viewBox="0 0 {1} {2}">{3}</svg>'
        )
        return template.format(description, layout.width, layout.height, Markup(layout.svg_content))

    def _run_graphviz(self, rank_direction: str) -> _Layout:
        """Lay out the diagram in `rank_direction` ("LR" or "TB"), and return its size and SVG."""
        process = subprocess.run(
            [_GRAPHVIZ_EXECUTABLE, "-Tsvg"],
            input=self._build_dot_source(rank_direction).encode(),
            capture_output=True,
            check=True,
        )
        match = _SVG_PATTERN.search(process.stdout.decode())
        assert match
        width, height, svg_content = match.groups()
        return _Layout(int(width), int(height), _UNUSED_SVG_PATTERN.sub("", svg_content))

    def _build_dot_source(self, rank_direction: str) -> str:
        """Return the DOT source. Its ids are generated, so user text occurs only in labels."""
        node_ids = {key: f"n{index}" for index, key in enumerate(self.nodes)}
        cluster_ids = {key: f"cluster{index}" for index, key in enumerate(self.clusters)}
        nodes, clusters = list(self.nodes.items()), list(self.clusters.items())
        if rank_direction == "LR":  # Graphviz then stacks unconnected nodes from the bottom up
            nodes.reverse()
            clusters.reverse()

        dot_lines = ["digraph {", f"rankdir={rank_direction}", _DEFAULT_ATTRIBUTES]
        dot_lines += [f"{node_ids[key]} [{_format_node_attributes(node)}]" for key, node in nodes]
        for cluster_key, cluster in clusters:
            member_ids = " ".join(
                node_ids[key] for key, node in self.nodes.items() if node.cluster == cluster_key
            )
            cluster_body = f"{cluster.label_attribute} margin=10 {member_ids}"
            dot_lines.append(f"subgraph {cluster_ids[cluster_key]} {{ {cluster_body} }}")
        for (tail, head), style in self.edges.items():
            attributes = ""
            if style is EdgeStyle.DASHED:
                attributes = "style=dashed"
            elif style is EdgeStyle.TO_CLUSTER and (head_cluster := self.nodes[head].cluster):
                attributes = f"lhead={cluster_ids[head_cluster]}"
            dot_lines.append(f"{node_ids[tail]} -> {node_ids[head]} [{attributes}]")
        return "\n".join([*dot_lines, "}"])


def _format_node_attributes(node: Node) -> str:
    attributes = [node.label_attribute, f'class="{node.css_class}"']
    if node.url:
        attributes.append(f'href="{escape(node.url)}" target=_blank tooltip=Open')
    if node.css_class == "asset":
        attributes.append("style=rounded")
    return " ".join(attributes)
