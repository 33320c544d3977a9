"""Logs and frames, read into Arrow batches."""
