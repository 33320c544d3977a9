"""Showing what a model learned and how well it does: figures computed once, for terminal, JSON and HTML."""
