"""Pass or fail for whole images: a score for defects, a check of appearance, and the rule that joins them."""
