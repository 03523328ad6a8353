"""Node's answer to the same program, to compare with."""

import json
import subprocess
from pathlib import Path

from tests.kit.outside import node


def answers_of_node(codes):
    """For each: its `value`, its `logs`, and the messages of its `unhandled` rejections."""
    argv = [node(22), Path(__file__).with_name("answer.mjs")]
    return json.loads(subprocess.run(argv, input=json.dumps(codes).encode(), capture_output=True, check=True).stdout)
