"""Shows when each task instance ran, as a bar on a time axis that all of them share."""

from collections.abc import Iterable
from dataclasses import dataclass

from markupsafe import Markup

from daglab.airflow_client.runs import TaskRun
from daglab.notebook.rendering.blocks import get_severity


@dataclass
class TimelineBar:
    """A block with the running time of one task instance."""

    left: float  # a fraction of the time axis
    width: float  # a fraction of the time axis
    tooltip: str  # if empty, the bar is not drawn
    state: str

    def render_text(self) -> str:
        """Return an empty string, because the times differ on every run."""
        return ""

    def render_html(self) -> Markup:
        """Return the time axis with the bar on it."""
        if not self.tooltip:
            return Markup()
        template = Markup(
            '<span class="track" role="img" aria-label="{0}" title="{0}"><span class="{1}" '
            'style="left:{2:.1%};width:{3:.1%}"></span></span>'
        )
        return template.format(self.tooltip, get_severity(self.state), self.left, self.width)


class Timeline:
    """The time axis from the first start to the last end of `task_instances`."""

    def __init__(self, task_instances: Iterable[TaskRun]) -> None:
        self._intervals = {
            instance: (instance.start_date.timestamp(), instance.end_date.timestamp())
            for instance in task_instances
            if instance.has_started and instance.start_date and instance.end_date
        }
        timestamps = [timestamp for interval in self._intervals.values() for timestamp in interval]
        self._start_timestamp = min(timestamps, default=0)
        self._duration_seconds = (max(timestamps, default=0) - self._start_timestamp) or 1

    def build_bar(self, task_instance: TaskRun) -> TimelineBar:
        """Return the bar of `task_instance`; an empty bar if it is unfinished or the only bar."""
        if task_instance not in self._intervals or len(self._intervals) < 2:
            return TimelineBar(0, 0, "", task_instance.state)
        start_timestamp, end_timestamp = self._intervals[task_instance]
        start_seconds = start_timestamp - self._start_timestamp
        end_seconds = end_timestamp - self._start_timestamp
        return TimelineBar(
            left=start_seconds / self._duration_seconds,
            width=(end_seconds - start_seconds) / self._duration_seconds,
            tooltip=f"ran from {start_seconds:.1f} s to {end_seconds:.1f} s",
            state=task_instance.state,
        )
