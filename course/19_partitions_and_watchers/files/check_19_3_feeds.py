"""The check of exercise 19.3 runs these Airflow DAGs, to emit events with partition keys."""

from check_19_keys import create_producer_dag

books_dag = create_producer_dag("monthly_books", "s3://shop/19/ex3/books/")
