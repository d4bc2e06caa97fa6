"""The optimizations of spawn mode, in which no process is forked: macOS, or DAGLAB_NO_FORK=1.

executor.py             runs the workers, which only supervise tasks, as threads
interpreter_pool.py     gives each task and each parse a prewarmed interpreter
pool_worker.py          the main module of a prewarmed interpreter
"""
