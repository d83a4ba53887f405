"""Finding the cameras and the delay, from an arm that moves with tags on its gripper."""
