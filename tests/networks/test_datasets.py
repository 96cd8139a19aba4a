"""Every form of a dataset gives the same samples."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import acl_explore as ax
from acl_explore.networks.datasets import Dataset
from tests.support.network_samples import build_quantized_network

NETWORK = build_quantized_network(edges=None)
CODES = np.random.default_rng(0).integers(-128, 128, (6, 1, 8, 8, 3), np.int8)
REAL = np.float32(NETWORK.input.type.to_real(CODES))
LABELS = [3, 0, 1, 1, 2, 3]


def read_dataset(source, labels=None, network=NETWORK):
    samples = list(Dataset(source, network, labels))
    return np.array([next(iter(s.inputs.values())) for s in samples]), [s.label for s in samples]


@pytest.mark.parametrize(
    "source",
    [
        REAL,
        CODES,
        REAL[:, 0],
        np.float64(REAL),
        REAL.tolist(),
        {"input": REAL[:, 0]},
        [[x] for x in REAL],
        [{"input": x} for x in CODES],
        [REAL[:4, 0], REAL[4:, 0]],
        [ax.Tensor(x, NETWORK.input.type) for x in CODES],
    ],
)
def test_array_forms_give_same_samples(source):
    assert np.array_equal(read_dataset(source)[0], REAL)


def test_single_input_is_one_sample():
    assert np.array_equal(read_dataset(REAL[0])[0], REAL[:1])


@pytest.mark.parametrize(
    ("source", "labels"),
    [
        (REAL, LABELS),
        (REAL, np.eye(4)[LABELS]),
        (REAL, np.array(LABELS)[:, None]),
        (REAL, [NETWORK.labels[i] for i in LABELS]),
        (list(zip(REAL, LABELS, strict=True)), None),
        ([[REAL[:4, 0], np.array(LABELS[:4])], [REAL[4:, 0], np.array(LABELS[4:])]], None),
    ],
)
def test_label_forms_give_same_labels(source, labels):
    assert read_dataset(source, labels)[1] == LABELS


def test_files_give_same_samples(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(REAL))
    np.savez_compressed(tmp_path / "x.npz", images=REAL[:, 0], y=LABELS)
    (tmp_path / "y.txt").write_text("\r\n".join(map(str, LABELS)) + "\r\n\r\n", "utf-16")
    for arguments in ((tmp_path / "x.npy", tmp_path / "y.txt"), (str(tmp_path / "x.npz"),)):
        inputs, labels = read_dataset(*arguments)
        assert np.array_equal(inputs, REAL) and labels == LABELS


def test_directory_names_are_labels(tmp_path):
    for directory, name in (("2", "cat"), ("fish", "rocket")):
        (tmp_path / directory).mkdir()
        Image.fromarray(ax.photo(name)).save(tmp_path / directory / "a.PNG")
        (tmp_path / directory / "._a.png").write_text("metadata")
    (tmp_path / "README.txt").write_text("text")
    inputs, labels = read_dataset(tmp_path)
    assert np.array_equal(inputs[1], NETWORK.preprocess("rocket").original) and labels == [2, 3]
    assert read_dataset(tmp_path, network=replace(NETWORK, labels=None))[1] == [None, None]


def test_several_inputs_are_matched_by_name(tmp_path):
    builder = ax.NetworkBuilder()
    builder.add(ax.add(builder.input((1, 2), name="a"), builder.input((1, 1), name="b")))
    np.savez(tmp_path / "x.npz", b=np.float32([[1], [2]]), a=np.float32([[3, 4], [5, 6]]))
    samples = list(Dataset(tmp_path / "x.npz", builder.finish()))
    assert [x.tolist() for x in samples[1].inputs.values()] == [[[5, 6]], [[2]]]


@pytest.mark.parametrize(
    ("source", "labels", "message"),
    [
        ([], None, "no samples"),
        (3, None, "an array, an iterable or a path"),
        (REAL[:, 0].transpose(0, 3, 1, 2), None, r"item 0.*x.transpose\(0, 2, 3, 1\)"),
        (CODES.astype("u1"), None, "is uint8, but the network takes int8"),
        ([REAL[0], REAL[1] * np.nan], None, "item 1.*NaN"),
        ({"image": REAL}, None, "input name must be input"),
        (REAL, LABELS[:5], "labels ends after 5"),
        (REAL, LABELS * 2, "12 labels for 6 samples"),
        (REAL, ["horse"] * 6, "'horse' is neither"),
        (REAL, [0.5] * 6, "a label must be"),
    ],
)
def test_invalid_dataset_error_names_cause(source, labels, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(source, labels)


def test_invalid_file_error_names_cause(tmp_path):
    np.savez(tmp_path / "two.npz", train=REAL, test=REAL)
    np.save(tmp_path / "objects.npy", np.array([{}]))
    np.save(tmp_path / "short.npy", REAL)
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:-10])
    (tmp_path / "text.npz").write_text("text")
    (tmp_path / "empty").mkdir()
    messages = {
        "two.npz": "has the arrays",
        "objects.npy": "must be an array of samples",
        "short.npy": "truncated",
        "text.npz": "not a readable .npz",
        "empty": "no image",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            read_dataset(tmp_path / name)


@pytest.mark.parametrize(("names", "label"), [("abca", "a"), ("1234", "1")])
def test_ambiguous_label_is_rejected(names, label):
    with pytest.raises(ValueError, match="may be any of the classes"):
        read_dataset(REAL[0], [label], replace(NETWORK, labels=list(names)))
