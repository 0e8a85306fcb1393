"""Working out an array from the sound that it recorded."""

lazy from rtbss.geometry.surveying import Survey, refine, survey

__all__ = ["Survey", "refine", "survey"]
