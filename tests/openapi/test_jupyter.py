"""A real Jupyter server, whose description is behind its sign-in."""

from tests.kit.outside import program
from tests.kit.stage import unused_port

TOKEN = "made-up-token"
WORK = """const j = tools.jupyter, text = (content) => ({type: "file", format: "text", content});
await j.put_api_contents_path({path: "a folder", body: {type: "directory"}});
await j.put_api_contents_path({path: "a folder/é.txt", body: text("one")});
await j.patch_api_contents_path({path: "a folder/é.txt", body: {path: "a folder/b.txt"}});
const file = await j.get_api_contents_path({path: "a folder/b.txt"});
await j.put_api_contents_path({path: file.path, body: text(file.content + " two")});
const top = await j.get_api_contents_path({path: ""});
return [top.content.map((each) => each.name), (await j.get_api_status()).kernels]"""


def test_it_works_from_the_descriptions_url_and_a_token(stage, open_agent):
    port, root = unused_port(), stage.folder / "notebooks"
    root.mkdir()
    options = ["--ip=127.0.0.1", f"--port={port}", "--allow-root", f"--ServerApp.root_dir={root}"]
    env = {"JUPYTER_TOKEN": TOKEN, "HOME": str(stage.folder)}
    stage.listening([program("jupyter-server"), *options], port, env=env)
    entry = {"openapi": f"http://127.0.0.1:{port}/api/spec.yaml", "headers": {"Authorization": f"token {TOKEN}"}}
    assert open_agent({"jupyter": entry}).value(WORK) == [["a folder"], 0]
    assert (root / "a folder" / "b.txt").read_text() == "one two"
