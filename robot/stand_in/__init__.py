"""Simulators that training never sees, behind the `Robot` interface."""
