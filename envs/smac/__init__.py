"""SMAC's scenarios on a fast simulator that approximates the game, and on the game itself."""

from selfplay.envs.smac.dropin import StarCraft2Env

__all__ = ["StarCraft2Env"]
