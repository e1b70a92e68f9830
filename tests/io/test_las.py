import struct
from dataclasses import replace

import laspy
import lazrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from laspy import ExtraBytesParams as Extra
from laspy.vlrs.vlrlist import VLRList

from gpusolve.io import CloudFile, move_file, read_cloud, write_cloud
from tests.io.las_files import UTM, assert_same_fields, fields_of, patch, saved, survey

KINDS = [
    (version, each)
    for version, last in [("1.1", 1), ("1.2", 3), ("1.3", 5), ("1.4", 10)]
    for each in range(last + 1)
]
EXTRAS = [
    Extra("range", "f4", "metres"),
    Extra("label", "i8"),
    Extra("pair", "2u2"),
    Extra("raw", "5u1"),
    Extra("amplitude", "i2", scales=[0.01], offsets=[20.0]),
    Extra("spread", "3i4", scales=[0.1, 0.01, 0.001], offsets=[1.0, 2.0, 3.0]),
]


def rewrite(source, output):
    write_cloud(output, read_cloud(source))


def stream(source, output):
    move_file(source, output, np.eye(4))


@pytest.fixture(params=[rewrite, stream])
def copy(request):
    return request.param


def check_round_trip(source, output, copy):
    expected, cloud = laspy.read(source), read_cloud(source)
    np.testing.assert_array_equal(cloud.points, expected.xyz)
    assert_same_fields(cloud.fields, fields_of(expected))
    copy(source, output)
    found = laspy.read(output)
    assert found.header.are_points_compressed == (output.suffix.lower() == ".laz")
    assert found.points.array.tobytes() == expected.points.array.tobytes()
    np.testing.assert_array_equal(found.xyz, expected.xyz)
    np.testing.assert_array_equal(found.header.mins, expected.xyz.min(axis=0))
    np.testing.assert_array_equal(found.header.maxs, expected.xyz.max(axis=0))
    assert output.read_bytes()[:94] == source.read_bytes()[:94]
    assert records_of(found) == records_of(expected)


def records_of(las):
    return [
        (each.user_id, each.record_id, each.record_data_bytes()) for each in [*las.vlrs, *(las.evlrs or ())]
    ]


@pytest.mark.parametrize(("version", "point_format"), KINDS)
@pytest.mark.parametrize("extensions", [(".las", ".LAZ"), (".laz", ".las")])
def test_every_point_format_survives(tmp_path, version, point_format, extensions, copy):
    source = saved(survey(point_format, version, extras=EXTRAS), tmp_path / f"in{extensions[0]}")
    check_round_trip(source, tmp_path / f"out{extensions[1]}", copy)


@pytest.mark.parametrize("name", ["1_4_w_evlr.laz", "extrabytes.las", "simple.laz"])
@pytest.mark.parametrize("extension", [".las", ".laz"])
def test_public_files_survive(data, tmp_path, name, extension, copy):
    check_round_trip(data / "formats/laspy" / name, tmp_path / f"out{extension}", copy)


@pytest.mark.parametrize("version", ["1.0", "1.2", "1.4"])
def test_a_las_file_is_copied_byte_for_byte(tmp_path, version, copy):
    las = survey(1, max(version, "1.1"), extras=EXTRAS)
    las.vlrs.append(laspy.VLR("LASF_Spec", 0, "classes", struct.pack("<B15s", 2, b"bare-earth (2)")))
    las.vlrs.append(laspy.VLR("u" * 15, 7, "d" * 31, b"\0\xff private"))
    las.header.extra_header_bytes, las.header.extra_vlr_bytes = b"own", b"\xdd\xcc"
    las.return_number[:] = 1
    if version == "1.4":
        las.evlrs = VLRList([laspy.VLR("survey", 1, "log", bytes(70_000))])
    source = saved(las, tmp_path / "in.las")
    full = source.read_bytes().replace(b"u" * 15 + b"\0", b"u" * 16).replace(b"d" * 31 + b"\0", b"\xe9" * 32)
    source.write_bytes(full)
    patch(source, 25, "u1", int(version[-1]))
    patch(source, 26, "S32", "Relevé".encode("latin-1"))
    patch(source, 90, "<u4", 0)  # no date
    patch(source, 107, "<u4", [200, 200])  # the counts for older readers
    copy(source, tmp_path / "out.las")
    assert (tmp_path / "out.las").read_bytes() == source.read_bytes()


def test_bytes_that_no_record_describes_survive(tmp_path, copy):
    source = saved(survey(extras=EXTRAS), tmp_path / "in.las")
    source.write_bytes(source.read_bytes().replace(b"LASF_Spec", b"somebody\0"))
    check_round_trip(source, tmp_path / "out.laz", copy)


@pytest.mark.parametrize("version", ["1.3", "1.4"])
def test_waveforms_inside_the_file_are_found_again(tmp_path, version, copy):
    source = saved(survey(4, version), tmp_path / "in.las")
    start = source.stat().st_size
    record = struct.pack("<H16sHQ32s", 0, b"LASF_Spec", 65535, 1024, b"") + bytes(range(256)) * 4
    source.write_bytes(source.read_bytes() + record)
    patch(patch(source, 6, "<u2", 2), 227, "<u8", start)
    if version == "1.4":
        patch(patch(source, 235, "<u8", start), 243, "<u4", 1)
    copy(source, tmp_path / "out.laz")
    start = laspy.read(tmp_path / "out.laz").header.start_of_waveform_data_packet_record
    assert (tmp_path / "out.laz").read_bytes()[start:] == record


def test_waveforms_of_several_channels_are_not_compressed(tmp_path, copy):
    las = survey(9)
    las.scanner_channel = np.arange(200) % 2
    check_round_trip(source := saved(las, tmp_path / "in.las"), tmp_path / "out.las", copy)
    with pytest.raises(ValueError, match=r"out\.laz: .*channels\. Write \.las"):
        copy(source, tmp_path / "out.laz")


def test_waveforms_in_another_file_are_mentioned(tmp_path, copy):
    source = patch(saved(survey(4), tmp_path / "in.las"), 6, "<u2", 4)
    with pytest.warns(UserWarning, match=r"\.wdp"):
        copy(source, tmp_path / "out.las")


def test_copc_is_read_and_its_index_is_not_written(tmp_path, copy, monkeypatch):
    monkeypatch.setattr("gpusolve.io.las.source.CHUNK", 64)
    las = survey(7)
    compression = lazrs.LazVlr.new_for_compression(7, 0, True)
    las.update_header()
    header = las.header
    header.are_points_compressed = True
    header.vlrs.append(laspy.VLR("copc", 1, "", bytes(160)))
    header.vlrs.append(laspy.VLR("laszip encoded", 22204, "", bytes(compression.record_data())))
    with (source := tmp_path / "in.copc.laz").open("wb") as file:
        header.write_to(file)
        compressor = lazrs.LasZipCompressor(file, compression)
        compressor.compress_chunks([node.tobytes() for node in np.split(las.points.array, [30, 150])])
        compressor.done()
        header.start_of_first_evlr, header.number_of_evlrs = file.tell(), 2
        VLRList([laspy.VLR("copc", 1000, "", bytes(96)), laspy.VLR("survey", 1, "", b"log")]).write_to(
            file, True
        )
        file.seek(0)
        header.write_to(file)
    copy(source, tmp_path / "out.laz")
    found = laspy.read(tmp_path / "out.laz")
    assert found.points.array.tobytes() == las.points.array.tobytes()
    assert records_of(found) == [("survey", 1, b"log")]


@pytest.mark.parametrize("extension", [".las", ".laz"])
def test_a_file_without_points_survives(tmp_path, extension, copy):
    copy(saved(survey(points=np.empty((0, 3))), tmp_path / f"in{extension}"), tmp_path / f"out{extension}")
    assert read_cloud(tmp_path / f"out{extension}").points.shape == (0, 3)
    assert len(laspy.read(tmp_path / f"out{extension}")) == 0


@pytest.mark.parametrize("point_format", [3, 8])
def test_chosen_fields_come_with_the_normals(tmp_path, point_format):
    normals = [Extra(f"Normal{axis}", "f4") for axis in "XYZ"]
    path = saved(survey(point_format, extras=EXTRAS + normals), tmp_path / "in.laz")
    whole = read_cloud(path)
    for name in list(whole.fields)[:-3]:
        part = read_cloud(path, fields=[name])
        np.testing.assert_array_equal(part.points, whole.points)
        wanted = (name, "withheld", "NormalX", "NormalY", "NormalZ")
        assert_same_fields(
            part.fields, {each: column for each, column in whole.fields.items() if each in wanted}
        )
    assert list(read_cloud(path, fields=["Z", "RANGE"]).fields)[:-3] == ["withheld", "range"]
    assert read_cloud(path, fields=["misspelt"]).fields.keys() == whole.fields.keys()


def test_fields_can_be_added_changed_and_removed(tmp_path):
    cloud = read_cloud(saved(survey(3, "1.2", extras=EXTRAS), tmp_path / "in.las"))
    del cloud.fields["pair"]
    cloud.fields |= {"amplitude": cloud.fields["amplitude"] * 1e3, "deviation": np.linspace(0, 1, 200)}
    write_cloud(tmp_path / "out.laz", cloud)
    found = laspy.read(tmp_path / "out.laz")
    assert_same_fields(fields_of(found), cloud.fields)
    assert found.point_format.dimension_by_name("range").description == "metres"
    assert found.point_format.dimension_by_name("spread").is_scaled


def test_a_class_beyond_the_point_format_is_kept_apart(tmp_path):
    cloud = read_cloud(saved(survey(3, "1.2"), tmp_path / "in.las"))
    cloud.fields["classification"][0] = 40
    with pytest.warns(UserWarning, match="'classification' as 'original_classification'"):
        write_cloud(tmp_path / "out.las", cloud)
    np.testing.assert_array_equal(
        laspy.read(tmp_path / "out.las").original_classification, cloud.fields["classification"]
    )


def test_fields_from_other_formats_find_their_places(tmp_path):
    count = np.arange(5)
    extras = {"nx": np.float32(count / 7), "höhe": -count, "triple": np.ones((5, 3), "i2")}
    fields = extras | {"Classification": count, "gps_time": count + 0.5, "flag": count > 2}
    fields |= dict.fromkeys(["red", "green", "blue"], np.uint8([0, 1, 2, 128, 255]))
    write_cloud(tmp_path / "out.laz", CloudFile(UTM + np.ones((5, 3)), fields))
    found = laspy.read(tmp_path / "out.laz")
    assert found.point_format.id == 7
    assert_same_fields({name: found[name] for name in extras}, extras)
    assert found.red.tolist() == [0, 257, 514, 32896, 65535]
    assert (found.classification.tolist(), found.flag.tolist()) == ([0, 1, 2, 3, 4], [0, 0, 0, 1, 1])
    assert found.header.number_of_points_by_return[0] == 5


def test_fields_that_need_another_name_keep_their_values(tmp_path):
    values = np.float32([0, 0.25, 1])
    fields = {"intensity": values, "é" * 20: values, "é" * 21: -values, "bins": np.eye(3, 4), "X": values}
    with pytest.warns(UserWarning) as caught:
        write_cloud(tmp_path / "out.las", CloudFile(np.eye(3), fields | {"note": np.array(list("abc"))}))
    assert "'intensity' as 'original_intensity'" in str(caught[0].message)
    assert "cannot hold 'note'" in str(caught[1].message)
    found = read_cloud(tmp_path / "out.las").fields
    assert found["intensity"].tolist() == [0, 16384, 65535]
    for name in "original_intensity", "é" * 16, "original_X":
        np.testing.assert_array_equal(found[name], values)
    np.testing.assert_array_equal(found["é" * 15 + "_2"], -values)
    assert found["bins_1"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("point_format", [3, 10])
def test_the_point_format_is_found_from_the_fields(tmp_path, point_format):
    cloud = read_cloud(saved(survey(point_format), tmp_path / "in.las"))
    write_cloud(tmp_path / "out.las", CloudFile(cloud.points, cloud.fields))
    found = laspy.read(tmp_path / "out.las")
    assert (found.point_format.id, found.header.scales.tolist()) == (point_format, [0.001] * 3)
    assert_same_fields(fields_of(found), cloud.fields)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(size=st.integers(-4, 6), far=st.booleans(), count=st.integers(1, 50), single=st.booleans())
def test_coordinates_from_other_formats_keep_their_precision(tmp_path_factory, size, far, count, single):
    points = np.random.default_rng(count).uniform(-1, 1, (count, 3)) * 10.0**size + far * UTM
    points = points.astype(np.float32 if single and not far else np.float64)
    write_cloud(path := tmp_path_factory.mktemp("las") / "out.las", points)
    np.testing.assert_allclose(laspy.read(path).xyz, points, rtol=0, atol=1e-8 * 10.0**size + far * 1e-8)


def test_rows_without_a_place_are_withheld(tmp_path):
    points = np.array([[np.nan] * 3, [1, 2, 3], [0, np.inf, 0], [4, 5, 6]])
    with pytest.warns(UserWarning, match="2 rows .* withheld"):
        write_cloud(tmp_path / "out.laz", CloudFile(points, {"row": np.arange(4)}))
    found = laspy.read(tmp_path / "out.laz")
    assert found.xyz.tolist() == [[1, 2, 3]] * 3 + [[4, 5, 6]]
    assert (list(found.withheld), list(found.row)) == ([1, 0, 1, 0], [0, 1, 2, 3])


@pytest.mark.parametrize(("row", "reason"), [([1e9, 0, 0], "too coarse"), ([0, 0], "only 3D")])
def test_coordinates_that_las_cannot_hold_are_refused(tmp_path, row, reason):
    points = np.vstack([np.random.default_rng(0).random((100, len(row))), row])
    with pytest.raises(ValueError, match=rf"out\.laz: .*{reason}.*\.ply"):
        write_cloud(tmp_path / "out.laz", points)
    assert not list(tmp_path.iterdir())


def test_a_resolution_is_never_made_coarser_to_fit(tmp_path):
    cloud = read_cloud(saved(survey(), tmp_path / "in.las"))
    with pytest.raises(ValueError, match=r"span only .* in steps of 0\.001.*\.ply"):
        write_cloud(tmp_path / "out.las", replace(cloud, points=cloud.points * 1e5))


@pytest.mark.parametrize("extension", [".las", ".laz"])
def test_a_file_cut_anywhere_is_refused(tmp_path, extension, copy):
    las = survey(extras=EXTRAS)
    las.evlrs = VLRList([laspy.VLR("survey", 1, "", bytes(100))])
    whole = saved(las, path := tmp_path / f"in{extension}").read_bytes()
    for size in [0, 3, 100, 300, *range(400, len(whole), 397), len(whole) - 120, len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=rf"in\{extension}: "):
            copy(path, tmp_path / "out.las")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("extension", [".las", ".laz"])
@pytest.mark.parametrize(
    ("start", "kind", "value", "reason"),
    [
        (247, "<u8", 10**12, "declares 1000000000000 points"),
        (247, "<u8", 5000, "declares 5000 points|points cannot be read"),
        (247, "<u8", 0, "declares 0 points"),
        (100, "<u4", 2**32 - 1, "records"),
        (243, "<u4", 2**32 - 1, "extended records"),
        (96, "<u4", 2**32 - 1, "ends within its header"),
        (105, "<u2", 3, "header cannot be read"),
        (104, "u1", 33, "header cannot be read"),
        (24, "u1", 9, "not a known version"),
        (131, "<f8", 0, "scales"),
        (0, "S4", b"ply", "not a LAS"),
    ],
)
def test_a_false_header_is_refused(tmp_path, extension, start, kind, value, reason, copy):
    path = patch(saved(survey(), tmp_path / f"in{extension}"), start, kind, value)
    with pytest.raises(ValueError, match=reason) as caught:
        copy(path, tmp_path / "out.las")
    assert str(caught.value).startswith(f"{path}: ")


def test_false_lengths_in_the_compressed_points_are_refused(tmp_path):
    path = saved(survey(), tmp_path / "in.laz")
    start = laspy.read(path).header.offset_to_point_data
    (table,) = struct.unpack_from("<q", path.read_bytes(), start)
    with pytest.raises(ValueError, match="layers are larger"):
        read_cloud(patch(path, start + 8 + 30 + 4, "<u4", 2**32 - 1))
    with pytest.raises(ValueError, match="table of chunks"):
        read_cloud(patch(path, table + 4, "<u4", 2**32 - 1))


def test_waveforms_are_labelled_with_the_version_that_laszip_reads(tmp_path, copy):
    copy(saved(survey(4), tmp_path / "in.las"), tmp_path / "out.laz")
    with laspy.open(tmp_path / "out.laz") as file:
        assert struct.unpack("<3H", file.header.vlrs[-1].record_data[-6:]) == (9, 29, 1)


@pytest.mark.parametrize("name", ["in.las", "in.laz"])
def test_points_beyond_the_declared_count_are_mentioned(tmp_path, name):
    with pytest.warns(UserWarning, match="declares 150 points.*200"):
        read_cloud(patch(saved(survey(), tmp_path / name), 247, "<u8", 150))
