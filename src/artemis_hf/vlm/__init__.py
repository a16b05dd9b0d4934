"""A chat model from the Hub that reads images, made to work like our own speakers."""
