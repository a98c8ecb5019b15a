"""Importing this module defines every compiled loop that reads or writes records."""
