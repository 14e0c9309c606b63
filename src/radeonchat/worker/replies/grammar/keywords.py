"""The keywords of JSON Schema that constrain a value, checked for their types."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from radeonchat.worker.replies.grammar.rules import Unsupported

Schema = dict[str, Any] | bool
Type = Literal["object", "array", "string", "number", "integer", "boolean", "null"]
_Count = Annotated[int, Meta(ge=0)]
_Schemas = Annotated[list[Schema], Meta(min_length=1)]

_REFUSED = (
    "not", "if", "contains", "patternProperties", "dependencies", "dependentRequired", "dependentSchemas",
    "unevaluatedItems", "unevaluatedProperties", "$dynamicRef", "$recursiveRef",
)  # fmt: skip
_MAY_ADD_PROPERTIES = ("if", "dependencies", "dependentSchemas", "unevaluatedProperties")


class Keywords(Struct, frozen=True, rename="camel", omit_defaults=True):
    """Any other key is an annotation, such as `title`, `default` or an extension."""

    ref: str | None = msgspec.field(default=None, name="$ref")
    all_of: list[Schema] = []
    any_of: _Schemas | None = None
    one_of: _Schemas | None = None
    type: Type | Annotated[list[Type], Meta(min_length=1)] | None = None
    enum: list[Any] | None = None
    format: str | None = None
    properties: dict[str, Any] | None = None
    required: list[str] = []
    additional_properties: Schema | None = None
    property_names: Schema = True
    min_properties: _Count = 0
    max_properties: _Count | None = None
    items: Schema | list[Schema] = True
    prefix_items: list[Schema] = []
    additional_items: Schema = True
    unique_items: bool = False
    min_items: _Count = 0
    max_items: _Count | None = None
    pattern: str | None = None
    min_length: _Count = 0
    max_length: _Count | None = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    exclusive_minimum: int | float | None = None
    exclusive_maximum: int | float | None = None
    multiple_of: Annotated[float, Meta(gt=0)] | None = None

    @property
    def types(self) -> list[Type]:
        """Those that the grammar writes. With none given, the keywords say which was meant."""
        if self.enum is not None:
            return list(dict.fromkeys(map(type_of, self.enum)))
        if self.type is not None:
            return self.type if isinstance(self.type, list) else [self.type]
        limits = (
            self.minimum,
            self.maximum,
            self.exclusive_minimum,
            self.exclusive_maximum,
            self.multiple_of,
        )
        hints: dict[Type, object] = {
            "object": self.properties is not None or self.required or self.additional_properties,
            "array": self.items is not True or self.prefix_items or self.min_items,
            "string": self.pattern or self.format or self.min_length,
            "number": any(limit is not None for limit in limits),
        }
        return [name for name, hint in hints.items() if hint] or [t for t in get_args(Type) if t != "integer"]


_NAMES = {field.encode_name for field in msgspec.structs.fields(Keywords)}


def constraints(schema: Schema) -> dict[str, Any]:
    """Without annotations, and with `const` as an `enum` of one."""
    if schema is False:
        raise Unsupported("no value fits the schema `false`")
    given = {} if schema is True else schema
    if not isinstance(given, dict):
        raise Unsupported("each of `properties` must be a schema")
    for name in _REFUSED:
        if name in given:
            raise Unsupported(f"`{name}` is not supported")
    kept = {name: value for name, value in given.items() if name in _NAMES and value is not None}
    keywords(kept)
    if "const" in given:
        kept["allOf"] = [*kept.get("allOf", []), {"enum": [given["const"]]}]
    return kept


def loosened(schema: Schema) -> Schema:
    """Without the keywords that are malformed or never enforced. It admits whatever the schema admits."""
    if not isinstance(schema, dict):
        return schema
    kept = {name: value for name, value in schema.items() if name in _NAMES or name == "const"}
    if not _is_well_formed(kept):
        kept = {name: value for name, value in kept.items() if _is_well_formed({name: value})}
    if "patternProperties" in schema:
        by_pattern = schema["patternProperties"]
        values = list(by_pattern.values()) if isinstance(by_pattern, dict) else [True]
        others = kept.get("additionalProperties")
        kept["additionalProperties"] = {"anyOf": values + [others] * bool(others)}
    elif any(name in schema for name in _MAY_ADD_PROPERTIES) and "properties" in kept:
        kept.setdefault("additionalProperties", True)
    return {"anyOf": [kept, {"type": "null"}]} if schema.get("nullable") is True else kept


def _is_well_formed(schema: dict[str, Any]) -> bool:
    try:
        keywords(schema)
    except Unsupported:
        return False
    return True


def keywords(schema: dict[str, Any]) -> Keywords:
    try:
        return msgspec.convert(schema, Keywords)
    except msgspec.ValidationError as error:
        raise Unsupported(str(error).replace("`$.", "`")) from error


def type_of(value: object) -> Type:
    names: dict[type, Type] = {dict: "object", list: "array", str: "string", bool: "boolean"}
    names |= {int: "integer", float: "number"}
    return names.get(type(value), "null")
