"""Reads submissions and identifies their students. No module here runs an answer or writes a file.

archive_reader.py     lists the files of a directory or a zip archive, and parses the notebooks
notebook_cells.py     selects the cells of a notebook that can contain an answer
answers.py            extracts the answers from those cells
download.py           converts files to uploads, with senders from lms/ or path_names.py
screening.py          checks new uploads: excludes the unattributed, and refuses the ambiguous
student_resolver.py   assigns the uploads to students
gradebook.py          parses an LMS gradebook; roster.py parses a class list
"""
