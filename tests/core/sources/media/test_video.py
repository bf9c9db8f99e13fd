import io
import random

import av
import numpy as np
import pytest

import tfshard
from tests.media import made, numbered_frames, reason, sound, tone, video
from tests.pictures import decoded, difference, encoded, run, save
from tfshard.core.media.video import decoding
from tfshard.core.sources.media import videos

FRAMES = numbered_frames(60)
KINDS = {
    "mp4": {"g": "12", "bf": "3"},
    "open groups": {"x264_params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0"},
    "mkv": {"container": "matroska", "g": "12"},
    "webm": {"container": "webm", "codec": "libvpx-vp9", "g": "12"},
    "avi": {"container": "avi", "codec": "mpeg4", "bf": "2", "g": "12"},
    "h264 in avi": {"container": "avi", "g": "12", "bf": "2"},
}


def every_frame(data):
    with av.open(io.BytesIO(data)) as file:
        return np.array([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])


def frames_of(record):
    return np.array(list(map(decoded, record["video/frames"])))


@pytest.mark.parametrize("kind", KINDS)
def test_the_chosen_frames_are_those_of_a_plain_decode_and_a_cut_file_is_rejected(kind, monkeypatch):
    data = video(FRAMES, **KINDS[kind])
    theirs = every_frame(data)
    for count in (1, 2, 3, 5, 7, 11, 60):
        # As for a file that is too long to be held.
        monkeypatch.setattr(decoding, "_KEPT_PACKET_BYTES", count % 3 * 10**9)
        monkeypatch.setattr(decoding, "_KEPT_PIXELS", count % 2 * 10**9)
        record = made("video", data, frames=count, image_format="png").only
        assert (
            np.abs(record["video/indices"] - (np.linspace(0, 59, count) if count > 1 else 29.5)).max() <= 0.5
        )
        assert np.array_equal(frames_of(record), theirs[record["video/indices"]])
    assert reason("video", data[: len(data) * 2 // 3], frames=2) == "damaged or truncated video"


def test_only_the_frames_that_are_needed_are_decoded(monkeypatch):
    monkeypatch.setattr(decoding.Video, "_every_frame", None)
    for kind in ("mp4", "mkv", "webm"):
        for count in (2, 4, 6, 9):
            assert made("video", video(FRAMES, **KINDS[kind]), frames=count).only["video/length"] == count


@pytest.mark.parametrize(("name", "count"), [("bikes", 250), ("carphone_pristine", 120)])
def test_real_videos_have_the_frames_that_opencv_reads(shared_data, name, count):
    import cv2

    (path,) = (shared_data / "video").glob(f"{name[:5]}*.mp4")
    capture = cv2.VideoCapture(str(path))
    theirs = np.array([capture.read()[1][..., ::-1] for _ in range(count)])
    record = made("video", path.read_bytes(), frames=8).only
    assert record["video/indices"][-1] == count - 1 and record["video/frames"][0].startswith(b"\xff\xd8")
    assert difference(frames_of(record), theirs[record["video/indices"]]) < 3


def test_metadata_need_not_be_utf_8():
    data = video(FRAMES[:2])
    assert b"VideoHandler" in data
    assert made("video", data.replace(b"VideoHandler", b"Vid\xe9oHandler")).only["video/length"] == 2


def test_a_rate_that_varies_is_sampled_by_time():
    times = [0, 100, 200, 300, 1300, 2300, 2350, 2400]
    record = made("video", video(FRAMES[:8], times=times, bf="0"), fps=2).only
    assert record["video/indices"].tolist() == [0, 3, 3, 4, 4]
    assert np.allclose(record["video/times"], [0, 0.3, 0.3, 1.3, 1.3])


@pytest.mark.parametrize("turn", [(90,), (180,), (-90,), (0, True), (90, True)])
def test_the_rotation_flag_is_applied(turn):
    wanted = np.rot90(FRAMES[0], turn[0] // 90)
    wanted = wanted[:, ::-1] if turn[1:] else wanted
    ours = frames_of(made("video", video(FRAMES[:2], turn=turn, crf="0"), image_format="png").only)[0]
    assert np.array_equal(ours.min(2) > 250, wanted.min(2) > 250)


@pytest.mark.parametrize("seed", range(25))
def test_clips_have_their_length_and_their_stride(seed):
    draw = random.Random(seed)
    count, length, stride = draw.randint(1, 30), draw.randint(1, 9), draw.randint(1, 12)
    files = [encoded(np.full((2, 2, 1), at, np.uint8)) for at in range(count)]
    result = made("frames", files, clip_frames=length, clip_stride=stride)
    starts = range(0, max(count - length, 0) + 1, stride)
    wanted = [[min(at, count - 1) for at in range(start, start + length)] for start in starts]
    assert [frames_of(record)[:, 0, 0, 0].tolist() for record in result.records] == wanted
    assert [record["video/indices"].tolist() for record in result.records] == wanted
    assert ("repeated" in " ".join(result.repairs)) == (count < length)


def test_one_crop_serves_all_frames():
    y, x = np.ogrid[:120, :200]
    files = [
        encoded(np.dstack([(np.hypot(x - centre, y - 60) < 45) * np.uint8(200)] * 3))
        for centre in (70, 100, 130)
    ]
    record = made("frames", files, steps=[tfshard.CropCircle()]).only
    assert abs(record["video/circle/x"] - 100) < 2
    left, middle, right = (np.nonzero(frame[..., 0])[1].mean() for frame in frames_of(record))
    assert left < middle - 10 < middle + 10 < right


def test_a_bad_file_has_its_true_reason(monkeypatch, tmp_path):
    data = video(FRAMES)
    assert reason("video", b"") == "empty file"
    assert reason("video", b"plain text, as an error page is") == "not video"
    assert reason("video", sound(tone(), format="M4A")) == "no video"
    assert reason("video", data[:2000] + bytes(range(256)) * 8 + data[4048:]) == "damaged or truncated video"
    video(FRAMES, target=str(tmp_path / "a.mp4"))
    assert (
        reason("video", (tmp_path / "a.mp4").read_bytes()[:-3000], frames=1) == "damaged or truncated video"
    )
    monkeypatch.setattr(videos, "_MOST_CLIP_BYTES", 20_000)
    assert (reason("video", data), reason("video", data, clip_frames=2)) == ("record too large", None)
    monkeypatch.setattr(decoding.Video, "frames", None)
    assert reason("video", data, max_frames=59) == "too many frames"
    assert reason("video", data, max_pixels=100) == "too many pixels"


def test_a_folder_of_frames_is_one_video_in_the_order_of_its_numbers(tmp_path):
    frames = {f"{at}.png": encoded(np.full((2, 2, 1), at, np.uint8)) for at in (1, 2, 10)}
    for folder in (
        "by class/run/a",
        "by class/sit/b",
        "plain/a",
        "plain/b",
        "masked/JPEGImages/a",
        "masked/Annotations/a",
    ):
        save(tmp_path / folder, frames)
    result = run(tmp_path / "by class", frames=3)
    assert result.by("image/class/text") == {"run/a": "run", "sit/b": "sit"}
    assert result.records[0]["video/frames"] == list(frames.values())
    assert not run(tmp_path / "plain", format="frames").info.classes
    assert frames_of({"video/frames": run(tmp_path / "masked", format="frames").only["video/mask/frames"]})[
        :, 0, 0, 0
    ].tolist() == [1, 2, 10]
