"""The mathematics: arrays in, a small frozen dataclass out."""
