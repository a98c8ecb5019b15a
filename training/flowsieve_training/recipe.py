"""Recipes, under the name that programs import them by."""

from flowsieve_training.core.recipe import load_recipe

__all__ = ["load_recipe"]
