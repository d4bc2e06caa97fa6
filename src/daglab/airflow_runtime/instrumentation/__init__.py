"""Records what a parse and a task instance did, for the diagnostics. It changes no result."""
