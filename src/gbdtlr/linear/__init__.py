"""The linear layer, fitted straight from codes."""
