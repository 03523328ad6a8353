"""Saved programs from the command line."""

import json


def test_a_program_is_saved_listed_typed_run_by_name_and_removed(stage):
    (folder := stage.folder / "programs").mkdir()
    (folder / "shared.js").write_text("// For all.\nreturn 1", "utf-16")
    (folder / "bad name.js").write_text("")
    config = ("--config", stage.config({}, programs="programs"))
    code = "// Doubles a number.\nreturn inputs.n * 2"
    assert stage.command("run", "-e", code, "--inputs", '{"n": 1}', "--save", "double", *config).returncode == 0
    listed = stage.command("programs", *config)
    assert "double (local) Doubles a number." in listed.out and "shared (everyone" in listed.out
    assert "bad name.js is left out" in listed.err
    assert stage.command("programs", "show", "double", *config).out == f"{code}\n"
    assert "double: CallsheetTool<{n: number}, any>" in stage.command("types", *config).out
    assert json.loads(stage.command("run", "double", "--inputs", '{"n": 21}', *config).out)["value"] == 42
    assert "token:ana has no program" in stage.command("programs", "show", "double", "--caller", "ana", *config).err
    assert "delete" in stage.command("programs", "remove", "shared", *config).err
    assert stage.command("programs", "remove", "double", *config).returncode == 0
    missing = stage.command("run", "double", *config)
    assert missing.returncode == 2 and "neither a file nor a saved program" in missing.err
