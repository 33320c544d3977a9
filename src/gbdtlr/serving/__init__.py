"""The HTTP server. One process checks model files and publishes them; workers map them and score."""
