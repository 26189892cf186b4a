"""Learning from video that has no actions."""
