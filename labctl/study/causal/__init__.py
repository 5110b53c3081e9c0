"""The causal methods on a study or on tables. Each gives a table, a picture and its assumptions."""
