"""State that outlives a run, behind one small interface."""
