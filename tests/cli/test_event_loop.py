import asyncio
import os
import sys

import pytest


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has asyncio's own loop.")
def test_a_pipe_is_closed_by_the_loop_alone():
    from callsheet.cli.event_loop import EventLoop

    async def pass_through():
        loop, reader, (out_of, into) = asyncio.get_running_loop(), asyncio.StreamReader(), os.pipe()
        protocol = asyncio.StreamReaderProtocol(reader)
        reading, _ = await loop.connect_read_pipe(lambda: protocol, os.fdopen(out_of, "rb", 0))
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(into, "wb", 0))
        assert not any(each.get_extra_info("pipe").closefd for each in (reading, writing))
        writing.write(b"all")
        writing.close()
        return await reader.read()

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        assert runner.run(pass_through()) == b"all"
