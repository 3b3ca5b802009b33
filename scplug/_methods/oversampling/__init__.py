"""Over-sampling small classes: plan the new cells, cluster their relatives, draw them, and stack the output."""
