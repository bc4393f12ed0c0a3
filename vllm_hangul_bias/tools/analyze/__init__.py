"""How well a vocabulary holds Korean, and what Korean costs in it."""
