"""What the model sees: images, augmented views of them, and batches of crops."""
