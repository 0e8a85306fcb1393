"""Working out an array from the sound that it recorded."""

lazy from rtbss.geometry.surveying import Survey, survey

__all__ = ["Survey", "survey"]
