"""What a policy is, how it is spelled, and the presets."""
