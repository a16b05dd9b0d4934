"""What only the training of the `lm` speaker needs."""
