from callsheet.ui.tool_fields import fields_of


def test_the_fields_of_an_optional_or_combined_object_get_rows():
    place = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    properties = {
        "home": {"anyOf": [{"$ref": "#/$defs/Place"}, {"type": "null"}]},
        "work": {"allOf": [{"$ref": "#/$defs/Place"}, {"properties": {"floor": {"type": "integer"}}}]},
        "size": {"$ref": "#/$defs/Size"},
    }
    definitions = {"Place": place, "Size": {"enum": ["s", "l"], "description": "How large."}}
    fields = {field.name: field for field in fields_of({"properties": properties, "$defs": definitions})}
    assert list(fields) == ["home", "home.city", "work", "work.city", "work.floor", "size"]
    assert (fields["home"].type, fields["home.city"].is_required) == ("object | null", True)
    assert (fields["size"].type, fields["size"].description) == ('"s" | "l"', "How large.")
