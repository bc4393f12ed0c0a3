"""The category of each character, and the masks that follow from it for a vocabulary."""
