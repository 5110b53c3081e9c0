"""Protocol and rig files."""
