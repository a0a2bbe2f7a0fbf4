"""Folders in, outputs out: find the images, name their outputs, predict and write.

The exported runner ships these modules, so they import only the standard library, numpy and Pillow.
"""

from msnet.inference.files.jobs import Job, VideoJob, plan_jobs
from msnet.inference.files.outputs import Extras
from msnet.inference.files.predicting import Outcome, predict_files

__all__ = ["Extras", "Job", "Outcome", "VideoJob", "plan_jobs", "predict_files"]
