"""Ask a model the same prompts under several policies, and compare the answers."""
