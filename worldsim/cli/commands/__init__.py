"""A module for each command, with `run(args)`. None imports another."""
