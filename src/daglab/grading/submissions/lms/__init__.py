"""One module for each learning management system. Each module has two functions:

parse_paths(files)                  returns the metadata of the files that have this LMS's layout
parse_sheet(table, column_title)    returns the gradebook, or None if the table has another format
"""
