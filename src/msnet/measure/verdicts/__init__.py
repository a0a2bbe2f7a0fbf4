"""Pass or fail for whole images: a check of appearance, and the rule that joins it to a score for defects."""
