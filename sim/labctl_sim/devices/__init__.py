"""Emulators of stimulation hardware. They follow the devices' documents, traps included, and not the drivers."""
