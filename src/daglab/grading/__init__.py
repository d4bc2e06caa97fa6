"""Grading of a class. batch.py runs these packages in order:

submissions/  reads the uploaded files, and identifies the student of each
runner/       checks answers on a new Airflow stack, in a sandbox
results/      stores uploads and check results, and computes grades and reports from them

manual/ is the page of `daglab mark`. gradescope.py grades one submission on Gradescope.
"""
