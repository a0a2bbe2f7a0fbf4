"""Training from strokes: the rest of each image is filled in first, and the model learns from the whole."""
