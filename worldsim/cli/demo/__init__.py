"""The whole loop on the tabletop."""
