"""LightGBM's boosted trees, grown over gradwire's collectives. Needs `pip install lightgbm`."""

from gradwire.lightgbm._train import train

__all__ = ["train"]
