"""Preprocessing, which returns new data."""

from scplug.pp._cmot import cmot
from scplug.pp._cmot_sampler import CMOT

__all__ = ["CMOT", "cmot"]
