"""Learning from video without actions."""
