"""Recipes, and the jobs that are made from them."""
