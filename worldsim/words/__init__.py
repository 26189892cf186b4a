"""Words as actions: a sentence conditions the world model in the place of motor commands."""
