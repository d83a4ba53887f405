"""LeRobot's v3 datasets, read and written without the lerobot package."""
