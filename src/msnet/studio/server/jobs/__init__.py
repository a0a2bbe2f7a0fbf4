"""Training, predicting, measuring and exporting: the real commands, beside the page."""

from msnet.studio.server.jobs.runner import Jobs
from msnet.studio.server.jobs.runs import KINDS, JobOptions, Runs

__all__ = ["KINDS", "JobOptions", "Jobs", "Runs"]
