"""Importing this module defines every compiled loop that reads records."""

from flowsieve.flows import faults, text_loops
from flowsieve.flows.formats import parquet_sizes
from flowsieve.flows.formats.decoders import delimited_loop, json_loop

__all__ = ["delimited_loop", "faults", "json_loop", "parquet_sizes", "text_loops"]
