"""Models that answer questions about images, behind one interface."""
