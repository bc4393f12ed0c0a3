"""Find what a policy would have refused in saved answers."""
