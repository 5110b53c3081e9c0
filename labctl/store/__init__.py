"""The files of a study and its sessions."""
