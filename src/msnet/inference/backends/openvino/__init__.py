"""The OpenVINO back end, for x86 processors. Take the library from `library.py`, never by importing it."""
