"""Showing what a model learned and how well it does: figures computed once, for terminal, JSON and HTML."""

from gbdtlr.runtime.atomic import starts_like

REPORT = starts_like("a report", rb"\s*<!doctype html>.*<title>GBDT\+LR model of ")
