"""Tasks whose objects vary, and a simulated demonstrator who shows which one is meant."""
