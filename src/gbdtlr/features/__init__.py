"""From cells to keys, crosses and history."""
