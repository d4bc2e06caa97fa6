"""Commands that display the state of Airflow, the bucket or a file, and change nothing."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Any

from IPython.display import display

from daglab.airflow_client.client import Client
from daglab.airflow_client.dags import Dag, find_asset, find_dag, list_consumer_dag_ids
from daglab.airflow_client.events import AssetEvent, list_events
from daglab.airflow_client.resources import get_airflow_version
from daglab.airflow_client.runs import Run
from daglab.airflow_client.schedules import count_runs, is_caught_up, list_runs
from daglab.errors import DaglabError
from daglab.formatting import format_count, format_utc_minute, format_value
from daglab.notebook.commands import session
from daglab.notebook.commands.output import display_user_errors
from daglab.notebook.rendering.blocks import Block, Code, Link, StateBadge, Table, Text, View
from daglab.notebook.rendering.chart import build_chart_view
from daglab.notebook.rendering.graph import DagGraph
from daglab.polling import poll
from daglab.workspace import Workspace

if TYPE_CHECKING:
    from daglab.storage import Bucket

MAX_LISTED_ROWS = 25


# The annotation is quoted because Shift-Tab evaluates it, and the import is lazy.
def bucket() -> "Bucket":  # noqa: UP037
    """Return the course's bucket, which has `keys`, `read`, `write`, `clear` and other methods."""
    from daglab.storage import Bucket

    return Bucket(Workspace.find().load_endpoints())


def status() -> None:
    """Display the state of each component, a link to the Airflow UI, and any import errors."""
    client = session.get_client()
    client.wait_until_ready()
    bucket().ensure_exists()
    parse_status = client.get_parse_status(session.PARSE_BACKLOG_TIMEOUT_SECONDS)
    processor_state = "parsing" if parse_status.pending else "ready"
    components = [
        ("DAG processor", processor_state, "parses the files in dags/"),
        ("Scheduler", "ready", "creates DAG runs and starts their tasks"),
        ("Triggerer", "on demand", "waits for external events"),
        ("API server", "ready", "serves the Airflow UI and the REST API"),
        ("MinIO", "ready", "stores the data"),
        ("PostgreSQL", "on demand", "is a database for your DAGs"),
    ]
    rows: list[list[Block]] = [
        [Text(name), StateBadge(state), Text(purpose)] for name, state, purpose in components
    ]
    blocks: list[Block] = [
        Table(["component", "state", "purpose"], rows),
        Link("Open the Airflow UI.", client.build_ui_url(), include_in_text=False),
    ]
    if parse_status.pending:
        blocks.append(Text(session.format_parse_backlog(parse_status)))
    blocks += map(Text, session.format_import_errors(parse_status))
    display(View(f"Airflow {get_airflow_version(client)}", blocks))


@display_user_errors
def files(prefix: str = "") -> None:
    """List the objects in the bucket whose keys start with `prefix`."""
    course_bucket = bucket()
    prefix = course_bucket.resolve_key(prefix)
    keys = course_bucket.keys(prefix)
    listing_lines = keys[:MAX_LISTED_ROWS]
    if len(keys) > len(listing_lines):
        listing_lines.append(f"and {len(keys) - len(listing_lines):,} more")
    blocks: list[Block] = [Code("\n".join(listing_lines))] if listing_lines else []
    display(View(f"{format_count(len(keys), 'object')} in {course_bucket.name}/{prefix}", blocks))


@display_user_errors
def runs(dag_id: str, *, timeout: float = 60) -> None:
    """List the newest DAG runs of `dag_id`, in chronological order.

    First wait up to `timeout` seconds for the DAG runs that are due or active to finish.
    """
    client = session.get_client()
    dag = session.get_dag(dag_id)
    is_complete = any(is_caught_up(client, dag.id) for _ in poll(timeout))
    newest_runs = list_runs(client, dag.id, MAX_LISTED_ROWS, order_by="-run_after")
    run_count = count_runs(client, dag.id)
    blocks: list[Block] = []
    if newest_runs:
        rows = [_build_run_row(run) for run in reversed(newest_runs)]
        blocks.append(Table(["logical date (UTC)", "data interval", "state", "run id"], rows))
    if not is_complete:
        message = (
            f"After {timeout:g} s, `{dag_id}` still has DAG runs that are active or due. "
            f'Call `daglab.pause("{dag_id}")` to stop the scheduler from starting new DAG runs.'
        )
        blocks.append(Text(message))
    if run_count > len(newest_runs):
        title = f"The newest {len(newest_runs)} of {run_count:,} runs of {dag_id}"
    else:
        title = f"{format_count(len(newest_runs), 'run')} of {dag_id}"
    display(View(title, blocks))


def _build_run_row(run: Run) -> list[Block]:
    """Return the table cells for the logical date, data interval, state and id of `run`."""
    interval_start, interval_end = run.data_interval
    if interval_start != interval_end:
        data_interval = f"{format_utc_minute(interval_start)} to {format_utc_minute(interval_end)}"
    else:
        data_interval = "empty" if interval_start else "none"
    return [
        Text(format_utc_minute(run.logical_date)),
        Text(data_interval),
        StateBadge(run.state),
        Link(run.id, run.url),
    ]


@display_user_errors
def events(asset: str, last: int | None = None) -> None:
    """List the newest events of `asset` in chronological order. `last` limits their number."""
    if last is not None and not (isinstance(last, int) and last > 0):
        raise DaglabError(f"`last` must be a positive integer, but got {last!r}.")
    client = session.get_client()
    asset_id = session.get_asset(asset, only_active=False).id
    all_events = list_events(client, asset_id=asset_id)
    listed_events = all_events[-(last or MAX_LISTED_ROWS) :]
    deleted_run_dag_ids = client.get_deleted_run_dag_ids(asset_id)
    blocks: list[Block] = []
    if listed_events:
        rows = [
            _build_event_row(event, deleted_run_dag_ids.get(event.id, []))
            for event in listed_events
        ]
        blocks.append(Table(["time (UTC)", "source", "extra", "triggered"], rows))
    asset_url = client.build_ui_url("assets", asset_id)
    blocks.append(Link("Open the asset in Airflow.", asset_url, include_in_text=False))
    title = format_count(len(listed_events), "event")
    if last:  # The total is omitted, because it depends on how often a lesson was run.
        title = "The last event" if len(listed_events) == 1 else f"The last {title}"
    elif len(all_events) > len(listed_events):
        title = f"The last {len(listed_events)} of {len(all_events):,} events"
    display(View(f"{title} of {asset}", blocks))


def _build_event_row(event: AssetEvent, deleted_run_dag_ids: Sequence[str]) -> list[Block]:
    """Return the table row of `event`, which also triggered runs of `deleted_run_dag_ids`."""
    triggered_run_labels = [dag_id for dag_id, _ in event.triggered_runs]
    triggered_run_labels += [f"{dag_id} (run deleted)" for dag_id in sorted(deleted_run_dag_ids)]
    return [
        Text(f"{event.time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"),
        Text(f"{event.dag_id}.{event.task_id}" if event.dag_id else "external"),
        Code(format_value(event.extra)),
        Text(", ".join(triggered_run_labels) or "no run"),
    ]


@display_user_errors
def lineage(dag_id: str) -> None:
    """Draw the DAG `dag_id` with every upstream and downstream DAG that assets connect it to."""
    client = session.get_client()
    dags = _find_connected_dags(client, session.get_dag(dag_id))
    display(View(f"Lineage of {dag_id}", [DagGraph(dags, client.build_ui_url)]))


def _find_connected_dags(client: Client, start_dag: Dag) -> list[Dag]:
    """Return `start_dag` and the DAGs that share an asset with it, transitively, sorted by id."""
    dags_by_id: dict[str, Dag | None] = {start_dag.id: start_dag}
    pending_dags = [start_dag]
    visited_asset_names: set[str] = set()
    while pending_dags:
        dag = pending_dags.pop()
        for asset_name in {*dag.assets, *dag.schedule_asset_names} - visited_asset_names:
            visited_asset_names.add(asset_name)
            asset = dag.assets.get(asset_name) or find_asset(client, asset_name)
            if asset is None:
                continue
            connected_dag_ids = asset.dag_ids.union(list_consumer_dag_ids(client, asset))
            for dag_id in connected_dag_ids - dags_by_id.keys():
                dags_by_id[dag_id] = connected_dag = find_dag(client, dag_id)
                if connected_dag:
                    pending_dags.append(connected_dag)
    return sorted(filter(None, dags_by_id.values()), key=lambda dag: dag.id)


@display_user_errors
def source(path: str) -> None:
    """Display the text file at `path`, relative to the course directory, such as "dags/lake.py"."""
    root = Workspace.find().root
    try:
        text = (root / path).read_text(encoding="utf-8")
    except FileNotFoundError:
        raise DaglabError(f"The file {path} does not exist in {root}. Check the path.") from None
    except ValueError as error:
        raise DaglabError(
            f"Cannot read {path} as UTF-8 text. Pass the path of a text file, such as "
            f"a DAG file. Python reported: {error}."
        ) from None
    display(View(path, [Code(text)]))


@display_user_errors
def chart(title: str, values: Mapping[Any, Any]) -> None:
    """Draw a bar chart with `title`, with one bar for each item of a dict or a pandas Series."""
    display(build_chart_view(title, values))
