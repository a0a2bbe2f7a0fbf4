import contextlib
import functools
import http.server
import io
import itertools
import socket
import threading
from fractions import Fraction
from unittest import mock

import av
import numpy as np
import pytest
from PIL import Image

from msnet.errors import DataError
from msnet.inference.video import sources, video_reader
from msnet.inference.video.mp4 import VideoWriter
from msnet.inference.video.video_reader import Video, open_video
from tests.inference.video.clips import difference, pan, write_clip


def pixels_of(path, **options):
    return [frame.pixels for frame in Video(path, **options)]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_rotation_tag_turns_the_frames(tmp_path, degrees, mirrored):
    frames = pan(3)
    path = write_clip(tmp_path / "a.mp4", frames, prepare=lambda s: s.set_display_rotation(degrees, mirrored))
    for found, stored in zip(pixels_of(path), frames, strict=True):
        shown = np.rot90(stored, degrees // 90)  # both count anticlockwise
        assert difference(found, shown[:, ::-1] if mirrored else shown) < 12


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [
        ("a.mkv", "ffv1", "yuv444p10le"),
        ("a.mp4", "libx264", "yuv444p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj420p"),
        ("a.ts", "libx264", "yuv444p"),
        ("a.h264", "libx264", "yuv444p"),
        ("concat:a%d é.mov", "png", "rgb24"),
    ],
)
def test_odd_sizes_in_common_formats(tmp_path, name, codec, pixels):
    frames = pan(12, 45, 67)
    found = list(Video(write_clip(tmp_path / name, frames, codec, pixels)))
    assert [frame.time for frame in found] == pytest.approx(np.arange(12) / 25)
    for frame, stored in zip(found, frames, strict=True):
        assert difference(frame.pixels, stored) < 12


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("tag", "matrix", "height"), [(1, "ITU709", 64), (6, "ITU601", 720), (2, "ITU709", 720)]
)
def test_colours_follow_the_range_and_the_matrix(tmp_path, tag, matrix, height, full):
    frame = np.full((height, 64, 3), (40, 200, 60), np.uint8)

    def prepare(stream):
        stream.codec_context.colorspace, stream.codec_context.color_range = tag, 1 + full

    convert = {"dst_colorspace": matrix, "dst_color_range": 1 + full}
    path = write_clip(tmp_path / "a.mp4", [frame], prepare=prepare, convert=convert)
    assert difference(pixels_of(path)[0], frame) < 2


def test_hdr_is_not_shown_washed_out(tmp_path):
    # By BT.2408, HLG holds reference white at 75%, and BT.709's pure red at about (71, 27, 13)%.
    frame = np.full((32, 64, 3), 191, np.uint8)
    frame[:, 32:] = (181, 68, 33)

    def prepare(stream):
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = 9, 9, 18

    convert = {"dst_colorspace": "BT2020"}
    path = write_clip(tmp_path / "a.mp4", [frame], pixels="yuv420p10le", prepare=prepare, convert=convert)
    (found,) = pixels_of(path)
    assert found[16, 8].min() > 190
    assert found[16, 56, 0] > 190 and found[16, 56, 1:].max() < 50


def test_grey_video_is_8_bit_unless_its_depth_is_wanted(tmp_path):
    frame = np.full((16, 16, 3), 100, np.uint8)
    path = write_clip(tmp_path / "a.mkv", [frame], "ffv1", "gray10le")
    assert difference(pixels_of(path)[0], frame) <= 1
    assert difference(pixels_of(path, deep=True)[0], np.full((16, 16, 1), 100 / 255 * 1023)) <= 2


def test_wide_pixels_are_stretched(tmp_path):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    assert pixels_of(write_clip(tmp_path / "a.mp4", pan(1), prepare=prepare))[0].shape == (64, 128, 3)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_variable_rate_gives_each_frame_once_at_its_own_time(tmp_path, name):
    times = [0, 0.04, 0.05, 0.5, 0.52, 2.0]
    path = write_clip(tmp_path / name, pan(6), times=times)
    assert [frame.time for frame in Video(path)] == pytest.approx(times)


@pytest.mark.parametrize("harm", ["cut", "zeros"])
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")])
def test_damage_keeps_the_frames_before_it_and_says_where(tmp_path, name, codec, harm):
    frames = [*pan(20), *pan(20, seed=1), *pan(20, seed=2)]
    path = write_clip(tmp_path / name, frames, codec, movflags="+faststart")
    whole = pixels_of(path)
    data = path.read_bytes()
    at = len(data) * 6 // 10
    path.write_bytes(data[:at] if harm == "cut" else data[:at] + bytes(1500) + data[at + 1500 :])
    found = []
    with pytest.raises(DataError) as caught:
        for frame in Video(path):
            found.append(frame.pixels)
    assert 10 <= len(found) < 50
    assert f"at frame {len(found)}, {len(found) / 25:.2f} s" in str(caught.value)
    assert np.array_equal(found, whole[: len(found)])


@pytest.mark.parametrize("content", [b"", b"not a video" * 50])
def test_what_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(DataError, match=r"a\.mp4"):
        Video(tmp_path / "a.mp4")


@contextlib.contextmanager
def serving(folder):
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if self.path == "/moved":
                self.send_response(302)
                self.send_header("Location", f"{address}/real.ts")
                self.end_headers()
            else:
                super().do_GET()

        def log_message(self, *words):
            pass

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Handler, directory=folder)
    ) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield address, asked
        server.shutdown()


def test_media_never_leads_to_another_file_or_address(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_clip(tmp_path / "real.ts", pan(5))
    playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    with serving(tmp_path) as (address, asked):
        lists = {
            "concat.mp4": "ffconcat version 1.0\nfile real.ts\n",
            "near.m3u8": playlist.format("real.ts"),
            "far.m3u8": playlist.format(f"{address}/real.ts"),
        }
        for name, text in lists.items():
            (tmp_path / name).write_text(text)
            for source in (tmp_path / name, f"{address}/{name}"):
                with pytest.raises(DataError, match="playlist"):
                    Video(source)
        with pytest.raises(DataError, match="redirection"):
            Video(f"{address}/moved")
        assert "/real.ts" not in asked
        assert len(pixels_of(f"{address}/real.ts")) == 5


def test_an_address_is_shown_without_its_secrets():
    address = "rtsp://me:p@ss/word@camera.example:554/live/main.sdp?token=abc"
    assert sources.display_name(address) == "rtsp://camera.example:554/live/main.sdp"
    assert sources.output_stem(address) == "main"
    assert sources.output_stem("http://camera.example/..") == "stream"


def test_an_interrupted_overlay_plays_in_a_browser(tmp_path):
    frames, times = pan(4, 45, 67), [0, 0.04, 0.3, 0.34]
    path = tmp_path / "a.part"
    with pytest.raises(KeyboardInterrupt), VideoWriter(path, 25) as writer:
        for frame, time in zip(frames, times, strict=True):
            writer.write(frame, time)
        raise KeyboardInterrupt
    data = path.read_bytes()
    assert data.index(b"moov") < data.index(b"mdat")
    with av.open(path) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, codec.width, codec.height) == ("h264", "yuv420p", 68, 46)
    found = list(Video(path))
    assert [frame.time for frame in found] == pytest.approx(times)
    assert difference(found[3].pixels[:45, :67], frames[3]) < 12


def test_a_stream_with_no_end_is_live_and_outlasts_a_bad_frame(monkeypatch):
    jpegs = []
    for frame in pan(40):
        file = io.BytesIO()
        Image.fromarray(frame).save(file, "jpeg")
        jpegs.append(file.getvalue())
    jpegs[30] = b"\xff\xd8" + bytes(200)

    def send(server):
        with server.accept()[0] as client:
            for jpeg in jpegs:
                client.sendall(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
                )
                client.sendall(jpeg + b"\r\n")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=send, args=(server,), daemon=True).start()
        video = Video(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        assert video.live and video.length is None
        clock = itertools.count(100, 0.5)
        monkeypatch.setattr(video_reader, "time", mock.Mock(monotonic=lambda: next(clock)))
        assert [frame.time for frame in video] == [0.5 * number for number in range(39)]


def test_a_camera_gives_rgb_and_is_let_go(monkeypatch):
    camera = mock.Mock(**{"get.return_value": 30})
    camera.read.side_effect = [(True, np.full((4, 4, 3), (1, 2, 3), np.uint8)), (False, None)]
    monkeypatch.setattr("cv2.VideoCapture", lambda number: camera)
    frames = iter(open_video(0))
    assert next(frames).pixels[0, 0].tolist() == [3, 2, 1]
    with pytest.raises(DataError, match="camera 0 stopped at frame 1"):
        next(frames)
    camera.release.assert_called()
