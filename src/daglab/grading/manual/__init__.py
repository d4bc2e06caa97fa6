"""`daglab mark`: a local web page for entering points and comments, one question at a time.

review_items.py     the answers to one question, as the page lists them
toml_editor.py      edits the text of marking.toml and keeps its comments
override_writer.py  saves one field, and detects concurrent changes
session.py          renders pages and keeps the output files current
app.py              the FastAPI routes, the token check and the error responses
server.py           runs the application on a loopback port
"""
