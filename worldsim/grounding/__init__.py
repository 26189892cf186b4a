"""From pixels and words to geometry. Policies and rewards are both built on it."""
