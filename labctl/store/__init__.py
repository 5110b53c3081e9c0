"""The stored formats, and a study's books. Nothing here knows the engine's classes."""
