"""Renders DAGs with their tasks and assets, as a diagram and as plain text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from markupsafe import Markup

from daglab.airflow_client.dags import Dag, Task
from daglab.airflow_client.events import AssetEvent
from daglab.formatting import truncate_text
from daglab.notebook.rendering.blocks import get_severity
from daglab.notebook.rendering.graphviz import Diagram, EdgeStyle, Node

UrlBuilder = Callable[..., str]  # takes path segments; returns the URL of an Airflow UI page
MAX_TASKS = 30  # a DAG with more tasks is drawn as one node
MAX_SCHEDULE_LENGTH = 60  # characters
_SEVERITIES_WORST_FIRST = ("bad", "warn", "plain", "good")


def format_state_counts(states: Sequence[str]) -> str:
    """Return a single state unchanged, or counts such as "1 failed, 2 success"."""
    if len(states) == 1:
        return states[0]
    return ", ".join(f"{count} {state}" for state, count in sorted(Counter(states).items()))


@dataclass
class DagGraph:
    """A block that shows `dags`, optionally with task instance states and asset events."""

    dags: Sequence[Dag]
    build_url: UrlBuilder
    states: Mapping[tuple[str, str], list[str]] = field(default_factory=dict)  # by DAG and task id
    events: Sequence[AssetEvent] = ()
    include_in_text: bool = True  # False if another block of the view has the same information

    def render_text(self) -> str:
        """Return the description, unless `include_in_text` is False."""
        return self.render_description() if self.include_in_text else ""

    def render_description(self) -> str:
        """Return one line for each DAG, followed by one line for each of its tasks."""
        lines = []
        for dag in self.dags:
            lines.append(f"DAG {dag.id}, schedule: {dag.schedule}")
            lines += [f"  {_describe_task(task)}" for task in list(dag.tasks.values())[:MAX_TASKS]]
            if len(dag.tasks) > MAX_TASKS:
                lines.append(f"  and {len(dag.tasks) - MAX_TASKS} more tasks")
        return "\n".join(lines)

    def render_html(self) -> Markup:
        """Return the diagram as an `svg` element."""
        return _DiagramBuilder(self).build_diagram().render_svg(self.render_description())


class _DiagramBuilder:
    """Converts a DagGraph to a Diagram that has one cluster for each DAG."""

    def __init__(self, graph: DagGraph) -> None:
        self._graph = graph
        self._diagram = Diagram()
        self._task_node_keys: dict[tuple[str, str], str] = {}  # by DAG id and task id
        self._alias_names = {name for dag in graph.dags for name in dag.schedule_alias_names}
        self._asset_ids = {
            name: asset.id for dag in graph.dags for name, asset in dag.assets.items()
        }
        self._asset_ids |= {event.asset: event.asset_id for event in graph.events}

    def build_diagram(self) -> Diagram:
        """Return the diagram of all DAGs and asset events."""
        for dag in self._graph.dags:
            self._add_dag(dag)
        for event in self._graph.events:
            self._add_event_edges(event)
        return self._diagram

    def _add_dag(self, dag: Dag) -> None:
        nodes, edges = self._diagram.nodes, self._diagram.edges
        # The edge from a single asset already shows that schedule.
        show_schedule = dag.has_time_schedule or len(dag.schedule_asset_names) > 1
        subtitle = truncate_text(dag.schedule, MAX_SCHEDULE_LENGTH) if show_schedule else ""
        self._diagram.clusters[dag.id] = Node(dag.id, subtitle)

        is_collapsed = not dag.tasks or len(dag.tasks) > MAX_TASKS
        if is_collapsed:
            nodes[dag.id] = Node(f"{len(dag.tasks) or 'no'} tasks", cluster=dag.id)
        for task in dag.tasks.values():
            node_key = dag.id if is_collapsed else self._add_task_node(dag, task)
            self._task_node_keys[dag.id, task.id] = node_key
            for asset_name in task.outlets:
                edges[node_key, self._add_asset_node(asset_name)] = EdgeStyle.SOLID
            for asset_name in task.inlets:
                edges[self._add_asset_node(asset_name), node_key] = EdgeStyle.DASHED

        first_node_key = self._task_node_keys.get((dag.id, next(iter(dag.tasks), "")), dag.id)
        for asset_name in dag.schedule_asset_names:
            edges[self._add_asset_node(asset_name), first_node_key] = EdgeStyle.TO_CLUSTER

    def _add_task_node(self, dag: Dag, task: Task) -> str:
        """Add `task` and the edges from its upstream tasks, which must exist. Return its key."""
        node_key = f"{dag.id} {task.id}"
        states = self._graph.states.get((dag.id, task.id), [])
        subtitle = format_state_counts(states) if states else _format_operator(task)
        self._diagram.nodes[node_key] = Node(task.id, subtitle, _get_worst_severity(states), dag.id)
        for upstream_id in task.upstream:
            upstream_key = self._task_node_keys[dag.id, upstream_id]
            self._diagram.edges[upstream_key, node_key] = EdgeStyle.SOLID
        return node_key

    def _add_asset_node(self, name: str) -> str:
        """Add the asset or alias `name` if it is not in the diagram yet. Return its key."""
        node_key = f"asset:{name}"
        asset_id = self._asset_ids.get(name)
        url = "" if asset_id is None else self._graph.build_url("assets", asset_id)
        subtitle = "alias" if name in self._alias_names else "asset"
        self._diagram.nodes[node_key] = Node(name, subtitle, "asset", url=url)
        return node_key

    def _add_event_edges(self, event: AssetEvent) -> None:
        """Add the edges that exist only at run time: from the producer task, and to an alias."""
        edges = self._diagram.edges
        if producer_key := self._task_node_keys.get((event.dag_id or "", event.task_id or "")):
            edges[producer_key, self._add_asset_node(event.asset)] = EdgeStyle.SOLID
        triggered_dag_ids = {dag_id for dag_id, _ in event.triggered_runs}
        for dag in self._graph.dags:
            is_triggered_through_alias = (
                dag.id in triggered_dag_ids
                and event.asset not in dag.schedule_asset_names
                and len(dag.schedule_alias_names) == 1
            )
            if is_triggered_through_alias:
                asset_key = self._add_asset_node(event.asset)
                alias_key = self._add_asset_node(dag.schedule_alias_names[0])
                edges[asset_key, alias_key] = EdgeStyle.SOLID


def _get_worst_severity(states: Sequence[str]) -> str:
    return min(map(get_severity, states), key=_SEVERITIES_WORST_FIRST.index, default="plain")


def _format_operator(task: Task) -> str:
    return f"{task.operator}, mapped" if task.is_mapped else task.operator


def _describe_task(task: Task) -> str:
    """Return the task's id, operator, upstream tasks, inlets and outlets on one line."""
    relations = {"upstream": task.upstream, "inlets": task.inlets, "outlets": task.outlets}
    parts = [f"{task.id} ({_format_operator(task)})"]
    parts += [f"{relation}: {', '.join(names)}" for relation, names in relations.items() if names]
    return "; ".join(parts)
