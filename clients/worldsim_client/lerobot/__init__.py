"""A LeRobot plugin: `--env.discover_packages_path=worldsim_client.lerobot --env.type=worldsim`.

LeRobot imports every module here, which registers the type.
"""
