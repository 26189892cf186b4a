"""The policies that commands name to act with."""

from worldsim.policy.policy import Policy, load_policy


def named_policy(name: str) -> Policy:
    return load_policy(name)
