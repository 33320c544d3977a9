"""GBDT+LR click prediction."""
