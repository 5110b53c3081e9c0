"""Forecast the phase of a rhythm, and lock stimulation to it."""
