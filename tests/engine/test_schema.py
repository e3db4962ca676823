from dataclasses import dataclass

from cogan.schema import Schema


@dataclass(frozen=True)
class Node:
    size: tuple[int, int]
    children: tuple = ()


LEAF_SCHEMA = Schema(Node, {"extent": "size"})
NODE_SCHEMA = Schema(Node, {"extent": "size", "leaves": LEAF_SCHEMA.as_tuple_field("children")})


def test_dump_uses_the_stored_keys_and_not_the_attribute_names():
    expected = {"extent": (1, 2), "leaves": [{"extent": (3, 4)}]}
    assert NODE_SCHEMA.dump(Node((1, 2), (Node((3, 4)),))) == expected


def test_load_restores_tuples_and_defaults_and_ignores_unknown_keys():
    assert NODE_SCHEMA.load({"extent": [1, 2], "other": 0}) == Node((1, 2))
