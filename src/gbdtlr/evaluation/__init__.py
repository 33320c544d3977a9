"""Measuring predictions against labels."""
