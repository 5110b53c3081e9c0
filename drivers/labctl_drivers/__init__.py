"""Stimulator and trigger-box drivers, one module per device."""
