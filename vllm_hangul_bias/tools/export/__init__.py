"""A policy as a fixed list of token biases, for engines that lack the plugin."""
