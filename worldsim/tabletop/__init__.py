"""The built-in true environment: a pusher and four blocks on a walled table."""

from worldsim.tabletop.env import TabletopEnv
from worldsim.tabletop.oracle import OracleActor, oracle_action
from worldsim.tabletop.play import PlayActor
from worldsim.tabletop.tasks import FAMILIES

__all__ = ["FAMILIES", "OracleActor", "PlayActor", "TabletopEnv", "oracle_action"]
