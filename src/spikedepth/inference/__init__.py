"""Loading a model and running it on the fastest device at hand."""
