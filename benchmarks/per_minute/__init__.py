"""Accuracy per minute of training: MSNet beside its peers. See docs/accuracy.md."""
