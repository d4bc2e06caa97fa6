"""Static analysis of Python source and Jinja templates. Nothing here executes the analyzed code."""
