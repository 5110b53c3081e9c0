"""EEG numerics: arrays in, arrays out."""
