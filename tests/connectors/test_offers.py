"""A real server's prompts and templates reach the client and the program."""

from tests.kit.outside import reference_server


def test_prompts_are_passed_on_under_their_connectors_name_and_templates_are_listed(stage):
    entry = reference_server("everything", "stdio")
    client = stage.serve(stage.config({"all": entry, "hidden": entry}, policy={"deny": ["hidden.*"]}))
    names = [each["name"] for each in client.request("prompts/list", {})["result"]["prompts"]]
    assert "all_args-prompt" in names and all(name.startswith("all_") for name in names)
    got = client.request("prompts/get", {"name": "all_args-prompt", "arguments": {"city": "Ghent"}})["result"]
    assert "Ghent" in got["messages"][0]["content"]["text"]
    assert client.execute("return (await resources.list('all')).some((each) => each.uriTemplate)")["value"] is True
