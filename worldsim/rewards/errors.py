"""Kept apart from the rewards, so that the server can name it without importing torch."""


class RewardError(ValueError):
    """A reward could not judge a step. The simulator has taken that step back."""
