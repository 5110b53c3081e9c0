"""All that is drawn from EEG, in the console and in `labctl view`."""
