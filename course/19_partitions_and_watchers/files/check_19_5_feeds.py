"""The check of exercise 19.5 runs these Airflow DAGs, to emit events with partition keys."""

from check_19_keys import create_producer_dag

budget_dag = create_producer_dag("yearly_budget", "s3://shop/19/ex5/budget/")
spending_dag = create_producer_dag("monthly_spending", "s3://shop/19/ex5/spending/")
