"""The mathematics: numpy alone, and no input or output."""
