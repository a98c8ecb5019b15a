"""Verdicts to incidents, and incidents to sinks."""
