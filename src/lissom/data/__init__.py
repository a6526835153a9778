"""Frames, arrays and files in; tables out."""
