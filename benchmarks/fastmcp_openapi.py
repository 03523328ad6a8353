"""FastMCP's `from_openapi`, with no check of results, on a description's file. It runs in the peers' environment."""

import json
import sys
from pathlib import Path

import httpx2
from fastmcp import FastMCP

description, base_url = sys.argv[1:]
client = httpx2.AsyncClient(base_url=base_url, trust_env=False)
FastMCP.from_openapi(json.loads(Path(description).read_bytes()), client, validate_output=False).run(show_banner=False)
