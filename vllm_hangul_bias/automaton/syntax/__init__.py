"""The rules of the regions, one character at a time. `regions.py` turns them into a table.

Each `step` takes a place and a character's column, and returns the character's mode and the
next place. None looks ahead, so an opening is judged before it is known to be one.
"""
