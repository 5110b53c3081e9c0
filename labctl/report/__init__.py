"""Figures and HTML from recorded files."""
