"""Forests, and the leaves that rows fall in."""
