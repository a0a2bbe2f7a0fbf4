"""Connected regions of a mask that comes in pieces. They are held as runs, so work grows with their outlines."""
