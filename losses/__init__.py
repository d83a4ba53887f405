"""Losses, as pure JAX functions of arrays."""
