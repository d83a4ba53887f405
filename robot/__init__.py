"""Real arms and stand-ins for them: drivers, safety, resets and the episode loop."""
