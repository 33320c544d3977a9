"""`serve --learn`: the live loop, made to outlast its process. Start at `learner.py`."""
