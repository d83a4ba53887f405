"""Experience: blocks, the tables that hold them, and the weights that go the other way."""
