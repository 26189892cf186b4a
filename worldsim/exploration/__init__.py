"""Bonuses for RL, and explorers that gather data."""
