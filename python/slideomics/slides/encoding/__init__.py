"""What is behind `load_encoder`: the named networks, their weights, and the two runtimes."""
