"""From a vocabulary and a policy to tables, and the matcher that runs them on the host."""
