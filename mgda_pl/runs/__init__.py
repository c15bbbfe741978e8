"""What surrounds a run on the command line: its folder, checkpoints, logs and clock."""
