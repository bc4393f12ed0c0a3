"""Read saved answers and prompts from plain text, JSON and CSV files."""
