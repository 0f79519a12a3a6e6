"""Holding requests and replies to an OpenAPI 3.0 description."""

import json

from jsonschema import Draft4Validator, validators


def _nullable(keyword):
    def check(validator, value, instance, schema):
        if instance is not None or not schema.get("nullable"):
            yield from Draft4Validator.VALIDATORS[keyword](validator, value, instance, schema)

    return check


_Validator = validators.extend(Draft4Validator, {word: _nullable(word) for word in ("type", "enum", "allOf", "anyOf")})


class Description:
    def __init__(self, file):
        self.document = json.loads(file.read_bytes())
        self._validator = _Validator(self.document)

    def check_request(self, method, template, query, body):
        operation = self.document["paths"][template][method.lower()]
        known = {each["name"]: each for each in map(self._resolved, operation.get("parameters", []))}
        for name, value in query.items():
            self._check(known[name]["schema"], int(value) if value.isdigit() else value)
        if "requestBody" in operation:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            assert set(body) <= set(schema["properties"])
            self._check(schema, body)

    def reply(self, method, template, status, values):
        """`values`, with all else that the description requires. It fails at a field that the description lacks."""
        response = self._resolved(self.document["paths"][template][method.lower()]["responses"][str(status)])
        schema = response["content"]["application/json"]["schema"]
        self._check(schema, reply := self._filled(schema, values))
        return reply

    def _filled(self, schema, given=...):
        schema = self._resolved(schema)
        if given is None or (given is ... and schema.get("nullable")):
            return None
        if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
            return self._filled(choices[0], given)
        if schema.get("type") == "array":
            return [] if given is ... else [self._filled(schema["items"], each) for each in given]
        if schema.get("type", "object") == "object":
            values = dict.fromkeys(schema.get("required", []), ...) | ({} if given is ... else given)
            return {name: self._filled(schema["properties"][name], value) for name, value in values.items()}
        blank = {"string": "", "boolean": False}.get(schema["type"], 0)
        return schema.get("enum", [blank])[0] if given is ... else given

    def _check(self, schema, instance):
        self._validator.evolve(schema=schema).validate(instance)

    def _resolved(self, item):
        if "$ref" not in item:
            return item
        _, _, kind, name = item["$ref"].split("/")
        return self._resolved(self.document["components"][kind][name])
