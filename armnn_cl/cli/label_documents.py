"""Finds the class names in JSON, YAML, a printed Python value or a TensorFlow label map."""

import ast
import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from armnn_cl.errors import InputError

Labels = dict[int, str]

INDEX = re.compile(r"[0-9]{1,9}")
# What a table's columns or a record's fields are called, in order of preference.
INDEX_FIELDS = ("index", "idx", "classindex", "classid", "labelid", "categoryid", "id")
NAME_FIELDS = ("displayname", "name", "classname", "labelname", "categoryname", "label", "class", "category")
# The keys under which a larger document keeps its classes.
_SECTIONS = ("id2label", "label2id", "names", "labelnames", "classnames", "labels", "classes", "categories")
# A bracket alone says nothing: a vocabulary may start with "[PAD]", and an alphabet with "{".
_BRACKETED = re.compile(r"""\s*(?:[\[{]\s*)+(?:["'][^\n]|\d+\s*:)""")
_YAML_LIST = re.compile(r"(?:(?:---|#.*)?\n)*(?:- .*\n+)+")
_YAML_SECTION = re.compile(r"^names:(?: *$| +[\[{])", re.MULTILINE)
_LABEL_MAP = re.compile(r"^[ \t]*item\s*(?::\s*)?\{\s*(?:#|\w+\s*:)", re.MULTILINE)
_WORDNET_ID = re.compile(r"n\d{8}")


def document_labels(text: str, suffix: str) -> Labels:
    """Return the labels of a structured document, or none if the text is plain lines."""
    document: Any = None
    is_yaml = suffix in (".yaml", ".yml")
    if _LABEL_MAP.search(text):
        document = _label_map(text)
    elif not is_yaml and (_BRACKETED.match(text) or (suffix == ".json" and re.search(r"(?m)^[ \t]*[\[{]", text))):
        document = _json_or_python(text)
    elif is_yaml or _YAML_SECTION.search(text) or _YAML_LIST.fullmatch(text + "\n"):
        document = _yaml(text)
    if not isinstance(document, dict | list | tuple):
        return {}
    if not (labels := _labels(document)):
        raise InputError("it lists no classes")
    return labels


def field_name(text: object) -> str:
    """Return a heading or a key without its case and punctuation, so that "Class ID" is "class_id"."""
    return re.sub(r"[\s_-]", "", str(text)).lower()


def _json_or_python(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except json.JSONDecodeError as error:
        with contextlib.suppress(SyntaxError, ValueError, TypeError):
            tree = ast.parse(text.strip(), mode="eval").body
            if isinstance(tree, ast.Dict):
                return _unique(zip(*(map(_literal, part) for part in (tree.keys, tree.values)), strict=True))
            if not isinstance(tree, ast.Set):
                return _literal(tree)
        cause = f"line {error.lineno}: {error.msg}"
        raise InputError(f"it is neither JSON nor a Python list or dictionary ({cause})") from None


def _literal(node: Any) -> Any:
    return ast.literal_eval(node)


def _yaml(text: str) -> Any:
    import yaml

    class Loader(yaml.BaseLoader):
        """Leaves every value as text, since "no", "on" and "007" are names of classes, and builds no objects."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            return _unique(self.construct_pairs(node, deep))

    try:
        return yaml.load(text, Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML: {error.problem}") from None


def _label_map(text: str) -> list[dict[str, Any]]:
    """Parse protobuf's text format, with those fields of TensorFlow's StringIntLabelMap that name a class."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    file, field = descriptor_pb2.FileDescriptorProto(name="labels"), descriptor_pb2.FieldDescriptorProto
    item = file.message_type.add(name="Item")
    fields = {"name": field.TYPE_STRING, "id": field.TYPE_INT32, "display_name": field.TYPE_STRING}
    for number, (name, kind) in enumerate(fields.items(), 1):
        item.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    file.message_type.add(name="Map").field.add(
        name="item", number=1, type=field.TYPE_MESSAGE, type_name="Item", label=field.LABEL_REPEATED
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Map"))()
    text_format.Parse(text, message, allow_unknown_field=True)
    return [{key.name: value for key, value in entry.ListFields()} for entry in message.item]


def _unique(pairs: Iterable[tuple[Any, Any]], what: str = "key") -> dict[Any, Any]:
    """Make a dictionary in which no entry silently takes another's place."""
    found = {}
    for key, value in pairs:
        if key in found:
            raise InputError(f"it repeats the {what} {key!r}")
        found[key] = value
    return found


def _labels(document: Any) -> Labels:
    if not isinstance(document, dict):
        return _entries(document)
    sections = {field_name(key): key for key, value in document.items() if isinstance(value, dict | list | tuple)}
    keys = [sections[name] for name in _SECTIONS if name in sections]
    if not keys:
        return _entries(document)
    labels = _entries(document[keys[0]])
    # Transformers goes by id2label, and published models often have a stale label2id beside it.
    if keys[0] != "id2label" and any(_entries(document[key]) != labels for key in keys[1:]):
        raise InputError(f"it has different classes under {' and '.join(map(repr, keys))}; keep one of them")
    return labels


def _entries(entries: Any) -> Labels:
    """Read a list of names or of records, or a map from indices to names or from names to indices."""
    pairs: Iterable[tuple[Any, Any]]
    if not isinstance(entries, dict):
        indices = [_field(entry, INDEX_FIELDS) for entry in entries]
        pairs = zip(indices, entries, strict=True) if any(map(_is_index, indices)) else enumerate(entries)
    elif all(isinstance(key, str) and type(value) is int for key, value in entries.items()):
        pairs = zip(entries.values(), entries, strict=True)  # the names may be digits too
    elif all(map(_is_index, entries)):
        pairs = entries.items()
    elif all(map(_is_index, entries.values())):
        pairs = zip(entries.values(), entries, strict=True)
    else:
        key = next(key for key in entries if not _is_index(key))
        raise InputError(f"its key {key!r} is no index, and it has no classes under 'id2label', 'names' or 'labels'")
    return _unique(((_index(index, entry), _name(index, entry)) for index, entry in pairs), "index")


def _field(entry: Any, names: Iterable[str]) -> Any:
    fields = {field_name(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    return next((fields[name] for name in names if name in fields), None)


def _is_index(value: Any) -> bool:
    return type(value) in (int, str) and INDEX.fullmatch(str(value)) is not None


def _index(index: Any, entry: Any) -> int:
    if not _is_index(index):
        raise InputError(f"the class {_name(index, entry)!r} has no index from 0 up, unlike the others")
    return int(index)


def _name(index: Any, entry: Any) -> str:
    if isinstance(entry, dict):
        entry = _field(entry, NAME_FIELDS)
    elif isinstance(entry, list | tuple):  # Keras lists each of ImageNet's names behind its WordNet id
        names = [part for part in entry if not (isinstance(part, str) and _WORDNET_ID.fullmatch(part))]
        entry = names[0] if len(names) == 1 else None
    if not isinstance(entry, str | int | float):
        raise InputError(f"class {index} has no single name; give it as text, or in a field called 'name'")
    return str(entry) or "?"
