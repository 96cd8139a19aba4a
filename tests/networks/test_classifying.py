"""Images, preprocessing, predictions, and the classify and compare commands."""

import json

import numpy as np
import pytest
from PIL import Image

import acl_explore as ax
from acl_explore.cli import main
from acl_explore.core.graph_nodes import create_placeholder
from acl_explore.core.io import images
from tests.support.network_samples import LABELS, build_quantized_network

CAT = ax.photo("cat", (30, 40))
GREY = ax.photo("cat", (30, 40), grey=True)


def save_image(path, pixels, **options):
    Image.fromarray(pixels).save(path, **options)
    return path


def test_photo_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # stored a quarter turn anticlockwise
    assert np.array_equal(ax.photo(save_image(tmp_path / "a.png", np.rot90(CAT), exif=exif)), CAT)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.pgm"])
@pytest.mark.parametrize("pixels", [GREY, GREY.astype("u2") * 257])
def test_greyscale_converts_to_rgb_at_any_bit_depth(tmp_path, name, pixels):
    assert np.array_equal(ax.photo(save_image(tmp_path / name, pixels)), np.dstack([GREY] * 3))


def test_alpha_is_composited_over_white(tmp_path):
    opaque = np.arange(40) < 20
    pixels = np.dstack([CAT, np.broadcast_to(255 * opaque, (30, 40))]).astype("u1")
    assert np.array_equal(
        ax.photo(save_image(tmp_path / "a.png", pixels)), np.where(opaque[:, None], CAT, 255)
    )


def test_invalid_image_error_names_cause(tmp_path, monkeypatch):
    valid_path, invalid_path = save_image(tmp_path / "a.jpg", CAT), tmp_path / "b.jpg"
    for content, reason in (
        (b"text", "not an image"),
        (valid_path.read_bytes()[:-200], "truncated"),
    ):
        invalid_path.write_bytes(content)
        with pytest.raises(ValueError, match=reason):
            ax.photo(invalid_path)
    with pytest.raises(FileNotFoundError, match="nor a sample photo"):
        ax.photo("dog")
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(ValueError, match="the limit is 100"):
        ax.photo(valid_path)


def test_preprocessing_maps_pixels_to_codes_or_normalizes():
    def preprocess(type, **settings):
        return (
            ax.Preprocessing(**settings)
            .apply(CAT, create_placeholder((1, 30, 40, 3), type))
            .data[0]
        )

    assert np.array_equal(preprocess(ax.QASYMM8(0.5, 3)), CAT)
    assert np.array_equal(preprocess(ax.QASYMM8_SIGNED(0.5, 3)), CAT.astype(int) - 128)
    assert preprocess(ax.F32(), mean=(1, 2, 3), std=2) == pytest.approx((CAT - [1, 2, 3]) / 2)
    with pytest.raises(ValueError, match="needs the model's mean and std"):
        preprocess(ax.F32())


def test_crop_is_centred():
    placeholder = create_placeholder((1, 30, 30, 3), ax.QASYMM8(1))
    assert np.array_equal(ax.Preprocessing().apply(CAT, placeholder)[0], CAT[:, 5:35])
    placeholder, half = (
        create_placeholder((1, 15, 20, 3), placeholder.type),
        ax.Preprocessing(resize="stretch", crop=0.5, filter="nearest"),
    )
    assert np.array_equal(half.apply(CAT, placeholder)[0], CAT[8:23, 10:30])


def test_predictions_use_acl_format_and_order_ties_by_id():
    def format_lines(data, type):
        return str(ax.Predictions(ax.Tensor(data, type), 3, list("abcd"))).splitlines()[2:]

    assert format_lines([[7, 200, 0, 200]], ax.QASYMM8(1 / 256)) == [
        "200 - [id = 1], b",
        "200 - [id = 3], d",
        "7 - [id = 0], a",
    ]
    assert format_lines([-128, -5, 127, -5], ax.QASYMM8_SIGNED(1))[:2] == [
        "127 - [id = 2], c",
        "-5 - [id = 1], b",
    ]
    assert format_lines([np.nan, 0.25, -1, 0.5], ax.F32) == [
        "0.5000 - [id = 3], d",
        "0.2500 - [id = 1], b",
        "-1.0000 - [id = 2], c",
    ]


@pytest.mark.parametrize(
    ("labels", "classes", "hint"),
    [(1000, 1001, "add a first label"), (1001, 1000, "no background class"), (9, 10, "$")],
)
def test_label_count_mismatch_reports_both_counts(labels, classes, hint):
    with pytest.raises(
        ValueError, match=f"{labels} labels, but the output has {classes} classes.*{hint}"
    ):
        ax.Predictions(np.zeros(classes), 5, ["x"] * labels)


@pytest.fixture
def model(tmp_path):
    build_quantized_network().save(tmp_path / "net.tflite")
    return str(tmp_path / "net.tflite")


def test_classify_continues_after_unreadable_photo(model, capsys):
    network = build_quantized_network()
    expected = network.run(network.preprocess("coffee", crop=0.5), "acl-reference").top(2)
    options = ["--top", "2", "--crop", "0.5", "--runtime", "acl-reference"]
    assert main(["classify", model, "missing.jpg", "coffee", *options, "--json"]) == 2
    failed, succeeded = json.loads(capsys.readouterr().out)["results"]
    assert "missing.jpg" in failed["error"]
    assert succeeded["predictions"] == [prediction._asdict() for prediction in expected]
    assert main(["classify", model, "coffee", *options]) == 0
    out, err = capsys.readouterr()
    assert str(expected) in out and "real = (pixel − 127.5) ÷ 64" in err


def test_classify_validates_label_count(model, tmp_path, capsys):
    (tmp_path / "labels.txt").write_text("\n".join(LABELS[:3]))
    assert main(["classify", model, "cat", "--labels", str(tmp_path / "labels.txt")]) == 2
    assert "3 labels, but the output has 4" in capsys.readouterr().err


def test_compare_exit_code_reports_differences(model, tmp_path, capsys):
    network, runtimes = build_quantized_network(), ["acl-neon", "onnxruntime-x86"]
    x = network.preprocess("cat").data
    np.save(tmp_path / "x.npy", x)
    assert main(["compare", model, str(tmp_path / "x.npy"), "--runtimes", *runtimes, "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["causes"] == network.compare(x, *runtimes).causes
    assert report["layers"][report["causes"][0]]["caused"]["elements"] > 0
    assert main(["compare", model, "cat", "--runtimes", "acl-neon", "acl-neon"]) == 0
    assert "agree on every layer" in capsys.readouterr().out
