"""What lies around the trainer: the budget, checkpoints, the log and the report."""
