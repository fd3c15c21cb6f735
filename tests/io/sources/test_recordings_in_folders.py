from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
import tifffile
from scenes import counts, sheet

import napari_lapepi as lapepi
from napari_lapepi.io.formats.pictures import open_picture
from napari_lapepi.io.hints import Hints
from napari_lapepi.io.sources import open_source
from napari_lapepi.io.sources.numbering import in_time_order

VIEWS = counts(sheet((1, 3), disparity=1, grain=3), np.uint8)[0] // 2
RECORDING = np.stack([VIEWS + t for t in range(4)])
"""(T, camera, Y, X)"""
FRAMES = {"lenslet_pitch": 4}


def opened(path, **hints):
    return open_source(path, Hints(**hints)).stack


def save(path, picture, **options):
    path.parent.mkdir(exist_ok=True, parents=True)
    tifffile.imwrite(path, picture, photometric="minisblack", **options)
    return path


def save_all(folder, name):
    return {(t, k): save(folder / name.format(t=t, k=k), RECORDING[t, k]) for t, k in np.ndindex(4, 3)}


def save_movie(path, frames, codec="ffv1", pixels="gray", stored=None):
    path.parent.mkdir(exist_ok=True)
    size = frames.shape[:0:-1]
    writer = imageio_ffmpeg.write_frames(
        path, size, pixels, stored or pixels, fps=25, codec=codec, quality=9, macro_block_size=1
    )
    writer.send(None)
    for frame in frames:
        writer.send(frame.copy())
    writer.close()
    return path


@pytest.mark.parametrize(
    "name", ["cam{k}/{t}.tif", "Camera {k}/frame_{t:04}.tif", "t{t}/{k}.tif", "{t}/view{k}.tif", "cam{k}_t{t}.tif"]
)
def test_cameras_and_time_points_are_told_apart_by_their_names(tmp_path, name):
    files = save_all(tmp_path, name)
    stack = opened(tmp_path)
    np.testing.assert_array_equal(stack.array(), RECORDING)
    assert stack.timed
    assert set(stack.sources) == set(files.values())


def test_cameras_with_bare_numbers_are_asked_about(tmp_path):
    save_all(tmp_path, "{k}/{t}.tif")
    with pytest.raises(lapepi.LapepiError, match="cameras or time points"):
        opened(tmp_path)
    np.testing.assert_array_equal(opened(tmp_path, grid=(1, 3)).array(), RECORDING)


@pytest.mark.parametrize("name", ["cam{k}/{t}.tif", "t{t}/{k}.tif", "cam{k}_t{t}.tif"])
def test_a_run_may_end_between_cameras_but_may_have_no_gap(tmp_path, name):
    files = save_all(tmp_path, name)
    files[3, 2].unlink()
    stack = opened(tmp_path)
    np.testing.assert_array_equal(stack.array(), RECORDING[:3])
    assert stack.notes
    for camera in range(3):
        files[1, camera].unlink()
    with pytest.raises(lapepi.LapepiError, match=r"time point is missing between .*0.* and .*2"):
        opened(tmp_path)


def test_many_gaps_do_not_pass_for_a_longer_step():
    with pytest.raises(lapepi.LapepiError, match=r"missing between t2\.tif and t4\.tif"):
        in_time_order([Path(f"t{time}.tif") for time in (0, 1, 2, 4, 6, 8)])


def test_a_camera_that_lacks_its_first_frame_is_not_shifted_in_time(tmp_path):
    save_all(tmp_path, "cam{k}/{t}.tif")[0, 1].unlink()
    with pytest.raises(lapepi.LapepiError, match=r"cam1.1\.tif.*before it are missing"):
        opened(tmp_path)


@pytest.mark.parametrize(
    ("name", "saver"), [("{}.mkv", save_movie), ("cam{}/run.mkv", save_movie), ("cam{}.tif", save)]
)
def test_a_movie_or_a_stack_for_each_camera_is_a_time_lapse(tmp_path, name, saver):
    for camera in range(3):
        saver(tmp_path / name.format(camera), RECORDING[:, camera])
    field = lapepi.read(tmp_path, grid=(1, 3))
    np.testing.assert_array_equal(field.data[:, 0], RECORDING)


@pytest.mark.parametrize(("name", "codec"), [("x.mp4", "libx264"), ("x.avi", "libx264"), ("x.avi", "mjpeg")])
def test_any_frame_of_a_compressed_movie_is_the_right_one(tmp_path, name, codec):
    frames = np.broadcast_to(np.arange(80, dtype=np.uint8)[:, None, None] * 3, (80, 16, 16))
    stack = open_picture(save_movie(tmp_path / name, frames, codec, stored="yuvj420p"))
    assert (stack.frames, stack.frame_interval) == (80, pytest.approx(0.04))
    order = [0, 1, 79, 33, 34, 2]
    assert [round(stack.plane(t, 0, 0).mean() / 3) for t in order] == order


def test_a_movie_keeps_its_12_bit_counts_and_is_refused_when_cut(tmp_path):
    frames = RECORDING[:, 0].astype(np.uint16) * 30
    path = save_movie(tmp_path / "x.mkv", frames, pixels="gray12le")
    np.testing.assert_array_equal(open_picture(path).array(), frames)
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(lapepi.LapepiError, match="cut short"):
        open_picture(path)


@pytest.mark.parametrize(
    ("numbers", "is_whole"),
    [
        ((0, 1, 2, 50), False),
        ((0, 1, 3), False),
        ((0, 33, 67, 133), False),
        ((10, 20, 30), True),
        ((0, 33, 67, 100), True),
        ((135958, 135959, 140000), True),
    ],
)
def test_a_gap_in_frame_numbers_or_time_stamps_does_not_close_up(tmp_path, numbers, is_whole):
    for t, number in enumerate(numbers):
        save(tmp_path / f"raw_{number}.tif", RECORDING[t, 0])
    if is_whole:
        np.testing.assert_array_equal(opened(tmp_path, **FRAMES).array(), RECORDING[: len(numbers), 0])
    else:
        with pytest.raises(lapepi.LapepiError, match=rf"between raw_{numbers[-2]}\.tif and raw_{numbers[-1]}\.tif"):
            opened(tmp_path, **FRAMES)


@pytest.mark.parametrize(
    "names", [("run", "run_1", "run_2"), ("run", "run_X2", "run_X3"), ("a_0001", "a_0002", "a_0003")]
)
def test_a_split_recording_opens_whole(tmp_path, names):
    pages = RECORDING.reshape(12, 32, 40)
    for part, name in enumerate(names):
        save(tmp_path / f"{name}.tif", pages[5 * part : 5 * part + 5])
    np.testing.assert_array_equal(opened(tmp_path, **FRAMES).array(), pages)


def test_two_experiments_are_not_joined(tmp_path):
    for fish in (1, 2):
        save(tmp_path / f"fish{fish}.tif", RECORDING[:, fish])
    with pytest.raises(lapepi.LapepiError, match="several time-lapses"):
        opened(tmp_path, **FRAMES)


def test_a_shorter_recording_is_not_passed_over_as_strays(tmp_path):
    for name, count in (("fish", 9), ("control", 3)):
        for t in range(count):
            save(tmp_path / f"{name}_{t}.tif", VIEWS[0])
    with pytest.raises(lapepi.LapepiError, match="several sets"):
        opened(tmp_path, **FRAMES)


def test_views_may_have_a_file_for_each_channel(tmp_path):
    for view, channel in np.ndindex(3, 2):
        save(tmp_path / f"view{view}_ch{channel}.tif", RECORDING[channel, view])
    stack = opened(tmp_path)
    assert (stack.channels, stack.pages, stack.grid) == (2, 3, None)
    np.testing.assert_array_equal(stack.array(), RECORDING[:2])


def test_frames_are_a_time_lapse_even_if_the_first_is_dark(tmp_path):
    y, x = np.indices((120, 120)) % 10 - 4.5
    discs = (1000 * (np.hypot(y, x) < 4)).astype(np.uint16)
    for t, gain in enumerate((0, 1, 2)):
        save(tmp_path / f"{t}.tif", discs * gain)
    stack = opened(tmp_path)
    assert (stack.frames, stack.pages) == (3, 1)


def test_the_files_beside_a_frame_are_among_its_sources(tmp_path):
    frame = save(tmp_path / "raw.tif", VIEWS[0])
    beside = [tmp_path / "raw-lenslet.txt", tmp_path / "RAW-optics.txt"]
    for path in beside:
        path.touch()
    dark = save(tmp_path / "elsewhere/dark.tif", VIEWS[0])
    assert set(opened(frame, dark=dark).sources) == {frame, dark, *beside}
