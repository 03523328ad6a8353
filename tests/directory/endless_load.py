"""Callsheet's command, with a search model that never finishes loading.

The model's thread builds the real session over and over, so it is inside the native library whenever the command ends.
The first argument is a file to create once that has begun.
"""

import sys
from pathlib import Path

import onnxruntime

from callsheet.cli.main import main

signal_file = Path(sys.argv.pop(1))
build_session = onnxruntime.InferenceSession


def build_sessions_for_ever(*args, **options):
    signal_file.touch()
    while True:
        build_session(*args, **options)


onnxruntime.InferenceSession = build_sessions_for_ever
main()
