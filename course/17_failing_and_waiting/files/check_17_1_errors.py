"""The check of exercise 17.1 uses this DAG for the exception types that l17_bank.py cannot raise.

Its task executes the answer's `ask` once for each type, and reports what Airflow would do next.
"""

import builtins
from pathlib import Path
from unittest.mock import Mock

import l17_bank
from airflow.sdk import RetryAction, dag, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException


def get_outcome(operator, context):
    """Execute `operator` as a first try, and return "success", "skipped", "retry" or "failed"."""
    try:
        operator.execute(context)
    except AirflowSkipException:
        return "skipped"
    except AirflowFailException:
        return "failed"
    except Exception as error:
        if operator.retry_policy is None:
            return "retry"
        decision = operator.retry_policy.evaluate(
            exception=error, try_number=1, max_tries=operator.retries, context=context
        )
        return "failed" if decision.action == RetryAction.FAIL else "retry"
    return "success"


@dag(tags=["check"])
def check_17_1_errors():
    @task
    def raise_errors(dag_run):
        """Return the outcome by exception name, for each name in the conf that reached the bank."""
        from airflow.dag_processing.dagbag import DagBag

        send = l17_bank.send = Mock()
        answer_dag = DagBag(Path(__file__).with_name("ex_17_1.py")).dags["ask_balance"]
        outcomes = {}
        for name in dag_run.conf["exception_names"]:
            exception_type = getattr(builtins, name, None) or type(name, (Exception,), {})
            send.reset_mock()
            send.side_effect = exception_type("The bank raised an error")
            outcome = get_outcome(answer_dag.get_task("ask"), get_current_context())
            if send.called:
                outcomes[name] = outcome
        return outcomes

    raise_errors()


check_17_1_errors()
