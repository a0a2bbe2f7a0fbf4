"""Video: frames in, the Slave on key frames only, an overlay out. Nothing here needs torch."""
