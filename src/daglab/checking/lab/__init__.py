"""`Lab`, the API that checks are written with. Each module extends the class of the one above.

assertions.py       state the requirement, and compare values
dag_assertions.py   inspect the DAGs, tasks and assets that Airflow parsed
inputs.py           create random input, objects, Variables and past asset events
triggers.py         trigger DAG runs, and wait for them
run_assertions.py   inspect the results of the DAG runs
scenarios.py        rerun an old DAG run after newer asset events
"""

from daglab.checking.lab.scenarios import Scenarios


class Lab(Scenarios):
    """One execution of one check. A method raises NotYet if the answer fails its assertion."""
