"""Read users' logs: `records.read_records` gives answers, and `requests.read_requests` prompts.

A file becomes rows (`rows`, over `json_rows`, `streams` and `tables`), and a row becomes its
answers (`answers`) and the conversation before them (`prompts`).
"""
