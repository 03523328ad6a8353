"""A hint opens with the right next step, and shows the text that a program misread."""

import pytest

WROTE = "await tools.web.write({id: crypto.randomUUID()});"
LIMITED = "await tools.web.read({status: 429, headers: {'retry-after': '7'}})"


@pytest.mark.parametrize(
    ("code", "opening"),
    [
        (LIMITED, "Wait 7 s, then send it again."),
        (WROTE + LIMITED, "Wait 7 s, then call execute_code with resume"),
        (WROTE + "null.x", "Correct the code, and call execute_code with resume"),
        ("for (let n = 0; ; n++) await tools.web.write({n})", "To do it all, call execute_code with resume"),
        ("await web.read()", "Write tools.web.<tool>(args)"),
        ("await results.get('h_0')", "Make the calls again."),
    ],
)
def test_the_first_sentence_is_the_next_step(agent, code, opening):
    assert agent.error(code)["hint"].startswith(opening)


def test_a_program_that_only_computes_is_not_first_told_to_become_a_job(agent):
    hint = agent.error("while (true);", timeout_ms=100)["hint"]
    assert hint.startswith("Look for an endless loop") and "background: true" in hint


def says(text):
    return {"result": {"content": [{"type": "text", "text": text}]}}


def test_an_error_shows_the_start_of_the_latest_text_however_many_results_followed(agent):
    code = (
        "const text = await tools.web.read(inputs); await tools.web.read(); await tools.local.read(); text.rows.at(0)"
    )
    hint = agent.error(code, inputs=says("No rows. " + "x" * 191 + "y"))["hint"]
    assert f'web.read returned text, not an object. It begins: "No rows. {"x" * 191}"…' in hint


@pytest.mark.parametrize(
    ("result", "words"),
    [
        ({"structuredContent": {"result": "no such table: t"}}, 'text at .result, which begins: "no such table: t"'),
        ({"structuredContent": {"rows": [{"a": "b c"}] * 9, "error": {"why": "locked"}}}, "text at .error.why,"),
        ({"content": [{"type": "text", "text": "Not signed in"}, {"type": "image"}]}, "text at [0].text,"),
        ({"structuredContent": {"n": 0}, "content": [{"type": "text", "text": "Error: locked"}]}, '"Error: locked"'),
    ],
)
@pytest.mark.parametrize("misuse", ["got.items.at(0)", "await tools.web.write({total: got.total + 1})"])
def test_an_error_shows_the_servers_text_wherever_it_stands(agent, result, words, misuse):
    code = f"const got = await tools.web.read(inputs); {misuse}"
    assert words in agent.error(code, inputs={"result": {"content": []} | result})["hint"]


def test_ordinary_rows_are_not_quoted(agent):
    assert "begins" not in agent.error("(await tools.web.read({rows: 9})).items.at(0)")["hint"]


@pytest.mark.parametrize(
    "text", ['### Result\n```json\n[{"sku": "a", "n": null}]\n```', "As [1] says: [{'sku': \"it's\", 'n': None}]"]
)
def test_a_shape_notes_the_json_that_a_string_holds(writer, text):
    writer.value("await tools.s.read(inputs)", inputs=says(text))
    held = "string /* holds JSON, which JSON.extract gives: {sku: string; n: null}[] */"
    assert held in writer.search(query="s.read")
