"""The check of exercise 19.4 runs these Airflow DAGs, to emit events with partition keys."""

from check_19_keys import create_producer_dag

refunds_dag = create_producer_dag("daily_refunds", "s3://shop/19/ex4/")
