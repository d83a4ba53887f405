"""Stage 2: adapts a vision policy to unlabelled episodes from a robot."""
