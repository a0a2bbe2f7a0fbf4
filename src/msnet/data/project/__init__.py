"""The folder that `msnet label` keeps, as docs/project.md describes it. The studio writes it; this reads it.

marker.py         whether a folder is one
project_file.py   project.json: the format version, where the images are, and what their own labels mean
class_set.py      classes.csv
masks.py          masks/ and accepted/
photos.py         the images of DATA, with any labels that came with them
brought.py        from the classes of those labels to the project's
table.py          from the project's classes to a model's
snapshot.py       all masks as they are at one moment
reader.py         all of it, as samples
"""
