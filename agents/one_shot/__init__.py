"""One-shot imitation from a video: DAML, its baselines, and our default."""
