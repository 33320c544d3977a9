"""Latent factors: a vector for each value of two columns, whose product says how well the two go together."""
