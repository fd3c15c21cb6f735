import json
import struct

import numpy as np
import pytest
import tifffile

import napari_lapepi as lapepi
from napari_lapepi.io.hints import Hints
from napari_lapepi.io.sources import open_source

SUMMARY = {"MicroManagerVersion": "2.0", "Prefix": "run", "Frames": 6, "Interval_ms": 50, "ChNames": ["GFP", "RFP"]}


def save_part(path, places, indexed=True, **summary):
    """An MMStack file with a 6×8 picture for each (channel, slice, frame, position), of 100 frame + 10 position + c."""
    text = json.dumps(SUMMARY | summary).encode().ljust(400)
    content = bytearray(b"II*\0" + struct.pack("<9I", 440, 54773648, 0, 483765892, 0, 99384722, 0, 2355492, 400) + text)
    index = []
    for number, (c, z, t, p) in enumerate(places, 1):
        start = len(content)
        index += [c, z, t, p, start]
        keys = {"ChannelIndex": c, "FrameIndex": t, "PositionIndex": p, "PixelSizeUm": 0.25, "ElapsedTime-ms": 80 * t}
        tags = [(256, 4, 1, 8), (257, 4, 1, 6), (258, 3, 1, 16), (262, 3, 1, 1), (273, 4, 1, start + 102)]
        tags += [(278, 3, 1, 6), (279, 4, 1, 96), (51123, 2, 200, start + 198)]
        content += struct.pack("<H", len(tags)) + b"".join(struct.pack("<HHII", *tag) for tag in tags)
        content += struct.pack("<I", start + 398 if number < len(places) else 0)
        content += np.full(48, 100 * t + 10 * p + c, "<u2").tobytes() + json.dumps(keys).encode().ljust(199) + b"\0"
    if indexed:
        content[12:16] = struct.pack("<I", len(content))
        content += struct.pack(f"<{2 + len(index)}I", 3453623, len(places), *index)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    return path


def frames(*times, position=0):
    return [(c, 0, t, position) for t in times for c in range(2)]


def opened(path, **hints):
    return open_source(path, Hints(**hints)).stack


def values(stack):
    return np.asarray(stack.array())[..., 0, 0].tolist()


@pytest.mark.parametrize("names", [("run_MMStack.ome.tif", "run_MMStack_1.ome.tif"), ("fish b.tif", "fish a.TIF")])
@pytest.mark.parametrize("indexed", [True, False])
def test_all_parts_open_under_any_name_and_after_a_crash(tmp_path, names, indexed):
    folder = tmp_path / "day [1]"
    parts = [save_part(folder / names[0], frames(0, 1, 2)), save_part(folder / names[1], frames(3, 4, 5), indexed)]
    for path in (tmp_path, folder, *parts):
        stack = opened(path)
        assert values(stack) == [[100 * t, 100 * t + 1] for t in range(6)]
        assert (set(stack.sources), stack.notes) == (set(parts), ())
    assert (stack.pixel_size, stack.channel_names, stack.timed) == (0.25, ("GFP", "RFP"), True)
    assert stack.frame_interval == pytest.approx(0.08)  # the camera did not keep up with 50 ms


def test_a_run_that_was_stopped_between_channels_has_its_whole_time_points(tmp_path):
    stack = opened(save_part(tmp_path / "run_MMStack.ome.tif", frames(0, 1, 2)[:-1]))
    assert values(stack) == [[0, 1], [100, 101]]
    assert "2 of the 6" in stack.notes[0]
    assert "Time point 2 is left out" in stack.notes[1]


def test_the_user_chooses_a_position(tmp_path):
    for position in range(2):
        save_part(tmp_path / f"run_MMStack_Pos{position}.ome.tif", frames(0, 1, position=position))
    with pytest.raises(lapepi.LapepiError, match="2 series"):
        opened(tmp_path)
    assert values(opened(tmp_path, series=1)) == [[10, 11], [110, 111]]


@pytest.mark.parametrize(("times", "message"), [((0, 1, 4, 5), "Time point 2 has 0 of"), ((2, 3), "starts at time")])
def test_a_lost_part_is_refused(tmp_path, times, message):
    with pytest.raises(lapepi.LapepiError, match=message):
        opened(save_part(tmp_path / "run_MMStack.ome.tif", frames(*times)))


@pytest.mark.parametrize("prefix", ["run", "run2"])
def test_two_acquisitions_are_not_mixed(tmp_path, prefix):
    first = save_part(tmp_path / "run_MMStack.ome.tif", frames(0, 1))
    save_part(tmp_path / "run2_MMStack.ome.tif", frames(0, 1, 2), Prefix=prefix)
    with pytest.raises(lapepi.LapepiError, match="several acquisitions"):
        opened(tmp_path)
    assert opened(first).frames == 2


def test_a_part_that_was_cut_short_is_refused(tmp_path):
    save_part(tmp_path / "run_MMStack.ome.tif", frames(0, 1, 2))
    cut = save_part(tmp_path / "run_MMStack_1.ome.tif", frames(3, 4, 5))
    cut.write_bytes(cut.read_bytes()[:1400])
    with pytest.raises(lapepi.LapepiError, match=r"_1\.ome\.tif.*cut short"):
        opened(tmp_path)


@pytest.mark.parametrize("name", ["whole", "stopped-early", "renamed", "ndtiff-two-files"])
def test_the_sample_series_have_six_frames(raw, name):
    stack = opened(raw / "micro-manager" / name)
    assert [stack.plane(t, 0, 0).min() // 1000 for t in range(stack.frames)] == [1, 2, 3, 4, 5, 6]
    assert stack.pixel_size == 0.1625


def test_an_ndtiff_has_its_channels_names(raw):
    stack = opened(raw / "vendor/ndtiff")
    assert (stack.frames, stack.channel_names, stack.timed) == (4, ("DAPI", "FITC"), True)


def test_separate_image_files_take_their_names_and_sizes_from_an_unfinished_metadata_file(tmp_path):
    for t, c in np.ndindex(3, 2):
        name = f"img_channel{c:03}_position000_time{t:09}_z000.tif"
        tifffile.imwrite(tmp_path / name, np.full((20, 30), 10 * t + c, np.uint16))
    summary = {"ChNames": ["GFP", "RFP"], "Interval_ms": 50, "PixelSize_um": 0.2}
    (tmp_path / "metadata.txt").write_text(f'{{\n"Summary": {json.dumps(summary)},\n"Coords-')
    field = lapepi.read(tmp_path, lenslet_pitch=5)
    assert field.channel_names == ("GFP", "RFP")
    assert (field.pixel_size, field.frame_interval) == pytest.approx((1, 0.05))
