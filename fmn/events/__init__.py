"""Search events, the ids that they carry, and the feedback derived from them."""
