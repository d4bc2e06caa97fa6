"""The diagnostic rules, with one module for each subject. docs/symptoms.md lists them."""

from typing import Any

from daglab.diagnostics.models import Rule, RuleGroup
from daglab.diagnostics.rules.asset_events import ASSET_EVENT_RULES
from daglab.diagnostics.rules.asset_scheduling import ASSET_SCHEDULING_RULES
from daglab.diagnostics.rules.dag_structure import DAG_STRUCTURE_RULES
from daglab.diagnostics.rules.dates import DATE_RULES
from daglab.diagnostics.rules.empty_lookups import EMPTY_LOOKUP_RULES
from daglab.diagnostics.rules.exceptions import EXCEPTION_RULES
from daglab.diagnostics.rules.failure_values import FAILURE_VALUE_RULES
from daglab.diagnostics.rules.parse_time import PARSE_TIME_RULES
from daglab.diagnostics.rules.task_states import TASK_STATE_RULES
from daglab.diagnostics.rules.templates import TEMPLATE_AND_CONTEXT_RULES
from daglab.diagnostics.rules.unreachable_code import UNREACHABLE_CODE_RULES
from daglab.diagnostics.rules.unresolved_values import UNRESOLVED_VALUE_RULES
from daglab.diagnostics.rules.xcom import XCOM_RULES

# The groups that apply to each task instance, whatever its state.
TASK_RULE_GROUPS = (
    XCOM_RULES,
    EMPTY_LOOKUP_RULES,
    UNRESOLVED_VALUE_RULES,
    UNREACHABLE_CODE_RULES,
    ASSET_EVENT_RULES,
    DATE_RULES,
)
RULE_GROUPS: tuple[RuleGroup[Any], ...] = (
    PARSE_TIME_RULES,
    EXCEPTION_RULES,
    TEMPLATE_AND_CONTEXT_RULES,
    FAILURE_VALUE_RULES,
    DAG_STRUCTURE_RULES,
    *TASK_RULE_GROUPS,
    TASK_STATE_RULES,
    ASSET_SCHEDULING_RULES,
)
RULES_BY_ID: dict[str, Rule[Any]] = {rule.id: rule for group in RULE_GROUPS for rule in group.rules}
