"""What each column means: its codec, and how its role is worked out."""
