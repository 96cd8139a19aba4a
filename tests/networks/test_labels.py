"""Label files, as people save them."""

import json

import pytest

from acl_explore.networks.labels import read_labels

LABELS = ["cat", "dog", "café"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "cat\ndog\ncafé",
        "0 cat\n1 dog\n2 café",
        "1. cat\n2. dog\n3. café",
        "2: dog\n1: cat\n3: café",
        "label,class\n0,cat\n1,dog\n2,café",
        "name,count\ncat,2\ndog,1\ncafé,3",
        "count;name;class_id\n1;dog;1\n2;cat;0\n3;café;2",
        ",name,id\n0,dog,1\n1,cat,0\n2,café,2",
        "Pets\n\nname,note\ncat,\ndog,x\ncafé",
        "id,name,\n0,cat,\n1,dog,\n2,café,",
    ],
)
def test_labels_are_in_class_order(tmp_path, text, encoding):
    (tmp_path / "labels.csv").write_text(text, encoding)
    assert read_labels(tmp_path / "labels.csv") == LABELS


@pytest.mark.parametrize(
    ("text", "expected"),
    [("20 km/h\n30 km/h", ["20 km/h", "30 km/h"]), ('"1 star"\n"2 stars"', ["1 star", "2 stars"])],
)
def test_label_keeps_its_leading_number(tmp_path, text, expected):
    (tmp_path / "labels.txt").write_text(text)
    assert read_labels(tmp_path / "labels.txt") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 star\n2 stars\n3 stars", "class index or part of the label"),
        ("0 a\n2 b", "expected class 1, but found class 2"),
        ("id,name\n0,cat\n1,tench, Tinca", "has 3 cells"),
        ("a\0b", "not text"),
    ],
)
def test_ambiguous_or_malformed_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "labels.txt").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_labels(tmp_path / "labels.txt")


@pytest.mark.parametrize(
    "text",
    [
        "tench, Tinca\n3 wood\ncafé\n",
        "\ufefftench, Tinca\r\n\r\n3 wood \r\ncafé\r\n\r\n",
        "0 tench, Tinca\n1  3 wood\n2\tcafé",
        'id;label\n2;café\n0;"tench, Tinca"\n1;3 wood',
        '1,"tench, Tinca"\n2,3 wood\n3,café\n,\n',
        '0,"tench, Tinca",\n1,3 wood,\n2,café,',
        'index,mid,display_name\n0,/m/a,"tench, Tinca"\n1,/m/b,3 wood\n2,/m/c,café',
        "Name;ID;Note\ncafé;2;x\ntench, Tinca;0;y\n3 wood;1;z",
    ],
)
def test_label_file_forms_give_same_labels(tmp_path, text):
    (tmp_path / "labels.txt").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels.txt") == ["tench, Tinca", "3 wood", "café"]


@pytest.mark.parametrize(
    "value", [["a", "b"], {"1": ["n2", "b"], "0": ["n1", "a"]}, {"id2label": {"0": "a", "1": "b"}}]
)
def test_json_label_forms_give_same_labels(tmp_path, value):
    (tmp_path / "labels.JSON").write_text(json.dumps(value))
    assert read_labels(tmp_path / "labels.JSON") == ["a", "b"]


def test_unbalanced_quote_in_long_label_list_is_text(tmp_path):
    labels = ["tench", '"stray', *(f"label {i}" for i in range(21_000))]
    (tmp_path / "labels.txt").write_text("\n".join(labels))
    assert read_labels(tmp_path / "labels.txt") == labels
