"""What all methods share: checked input, row blocks, threads, seeds and stored results."""
