"""Entry points, runtimes and experiments."""
