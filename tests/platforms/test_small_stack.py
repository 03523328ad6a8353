"""On macOS the engine's thread has a stack of 512 KB. On Linux, `ulimit -s` gives it the same."""

import sys

import pytest

from tests.kit.stage import CALLSHEET

CODE = """
const thrown = (work) => { try { work() } catch (error) { return error.name } };
const dive = (n) => dive(n + 1) + 1, count = (n) => (n ? count(n - 1) + 1 : 0);
const callOutAtTheBottom = () => { try { return callOutAtTheBottom() } catch { return new URL("http://a/b").host } };
let nested = [];
for (let n = 0; n < 1e5; n++) nested = [nested];
return [thrown(() => dive(0)), thrown(() => nested.flat(Infinity)), callOutAtTheBottom(), count(2000)];
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Its threads have 2 MB or more.")
def test_endless_recursion_is_a_range_error_on_a_small_stack(stage):
    limit = ["sh", "-c", 'ulimit -s 512 && exec "$@"', "sh"] if sys.platform == "linux" else []
    envelope = stage.piped([*limit, *CALLSHEET, "serve", "--config", stage.config({})]).execute(CODE)
    assert envelope.get("value") == ["RangeError", "RangeError", "a", 2000], envelope
