"""The torch-free client of a worldsim server. Importing it registers `worldsim/Remote-v0`."""

import gymnasium

gymnasium.register(
    "worldsim/Remote-v0",
    entry_point="worldsim_client.remote:RemoteEnv",
    vector_entry_point="worldsim_client.remote:RemoteVectorEnv",
    # The env refuses misuse itself, always with a ValueError; these wrappers would get in first.
    order_enforce=False,
    disable_env_checker=True,
)
