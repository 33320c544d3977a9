"""The immutable model, its scoring path and its file."""
