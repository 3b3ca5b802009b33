"""Over-sampling small classes: plan the new cells, cluster their relatives, draw, and stack them under the real ones."""
