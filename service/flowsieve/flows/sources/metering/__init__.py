"""Packets to flows. All of this runs in a process of its own, which `process.py` starts."""
