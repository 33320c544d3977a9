"""A live model at work: it remembers what it has shown, and learns each label once its delay has passed."""
