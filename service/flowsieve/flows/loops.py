"""Importing this module defines every compiled loop that reads or writes records."""

from flowsieve.flows.formats.decoders import delimited_loop, json_loop

__all__ = ["delimited_loop", "json_loop"]
