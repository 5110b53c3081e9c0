"""From participants' profiles to results."""
