"""Saved models rest on these numbers. The hashes are those of the code that first wrote format 3: never update them."""

import numpy as np
import pyarrow as pa
import pytest

from llp_spark.features.encoders.encoder import Category
from llp_spark.features.encoders.respelling import ValueCounts, value_hashes
from llp_spark.features.encoders.text import bucket, find_terms
from llp_spark.features.kernels.kinds import Additive, Fourier, Nystrom
from llp_spark.features.kernels.splines import Splines
from llp_spark.features.raw.columns import Strings
from llp_spark.features.raw.hashing import hash_cells, hash_strings, mix


def test_integers():
    mixed = mix(np.array([0, 1, 2**64 - 1], np.uint64))
    assert mixed.tolist() == [0xE220A8397B1DCDAF, 0x910A2DEC89025CC1, 0xE4D971771B652C20]
    assert mix(np.array([1], np.uint64), salt=7).tolist() == [0x85E7BB0F12278575]


def test_strings():
    expected = {
        "": 0xA706DD2F4D197E6F,
        "a": 0x3D54F6EC231E0B0B,
        "precinct 01-07": 0x52D12B6CDB4B97B8,
        "größe": 0x7362C84A16986D08,
        None: 0xA706DD2F4D197E6F,
    }
    assert hash_strings(pa.array(list(expected))).tolist() == list(expected.values())


def test_cells():
    hashes = hash_cells(np.array([0.0, -0.0, 1.0, -2.5]), np.array([0, 1, 2, 70_000]))
    assert hashes.tolist() == [0, 0, 0x7C540C3DB1B061F2, 0x7E78E83D643341F4]


@pytest.mark.parametrize(
    ("text", "words", "stems", "pairs"),
    [
        ("Dog COLLARS", [526895, 840753], [526895, 779179], [25007, 330544]),
        ("internationalisation", [394560], [829291], [263003]),
        ("2026 07700900123 0207946099x", [286255, 404686, 811172], [286255, 404686, 648450], [1045119, 377637, 176272]),
        ("Größe\u00a012€", [402419, 402031, 227828], [572469, 402031, 227828], [1048389, 16203, 205961]),
        (
            "犬の首輪",
            [611882, 700422, 826984, 531212],
            [611882, 700422, 826984, 531212],
            [468026, 758136, 206671, 432262],
        ),
        (
            "it's x86-64",
            [802541, 986988, 655521, 941425],
            [802541, 986988, 655521, 941425],
            [272857, 582403, 96761, 689031],
        ),
    ],
)
def test_terms(text, words, stems, pairs):
    _, terms = find_terms(pa.array([text]))
    assert terms.tolist() == [words, stems, pairs]


def test_folded_values():
    expected = {
        " Town ": 0xA2DAD903E285E8E0,
        "straße": 0xCD7CC562BDF76B0C,
        "00501": 0x27C4FEBC47D4AE16,
        "1,007.0": 0x90D8BA80136364B2,
        "000": 0xAA7A623AA3C246BD,
        "-7.0": 0x841250CA787359E6,
        "7.50": 0x8D014DBDF6677635,
    }
    assert value_hashes(pa.array(list(expected)), apart=np.zeros(0, np.int64)).tolist() == list(expected.values())


def test_spellings_that_are_told_apart():
    values = pa.array(["01", "1"])
    apart, _ = ValueCounts.of(values, np.array([5.0, 5.0])).tell_apart(5)
    assert apart.tolist() == [3286330613332]
    assert value_hashes(values, apart).tolist() == [0x18911E15B7033F81, 0x03A00519E54BF4A2]


def test_a_named_value_is_one_and_a_hashed_value_a_half():
    category = Category(("a",), bucket(hash_strings(pa.array(["b"]))))
    dense = np.empty((2, 1), np.float32)
    wide = category.encode(Strings.read(pa.array(["a", "b"])), dense)
    assert np.hstack([dense, wide.toarray()]).tolist() == [[1, 0], [0, 0.5]]


def test_the_order_of_each_kernels_raw_features():
    row = np.float32([[1, 2]])
    fourier = Fourier(np.float32([[0.5, 0], [0, 1]]))
    np.testing.assert_allclose(fourier(row)[0], [np.cos(0.5), np.cos(2), np.sin(0.5), np.sin(2)], rtol=1e-6)

    gaussian = Nystrom(np.float32([[2], [0], [-1], [-1]]))  # γ is 1, and the landmark is (1, 0)
    splines = Splines(np.array([0, 1]), lows=np.float32([0, 0]), highs=np.float32([3, 1.5]))
    additive = Additive(splines, gaussian, scales=np.float32([1, 0.5]))
    np.testing.assert_allclose(gaussian(row)[0], [np.exp(-4)], rtol=1e-6)
    np.testing.assert_allclose(additive(row)[0], [1, 1.5, np.exp(-1)], rtol=1e-6)
