"""Reading the trees of other libraries into a `Forest`."""
