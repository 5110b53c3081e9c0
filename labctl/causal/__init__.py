"""Causal methods: arrays in, results out."""
