"""Granger causality between continuous and categorical series (Marcinkevičs 2019)."""
