"""Opening a video file, a stream or a camera, and going through its frames."""

import contextlib
import itertools
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import av
import cv2

from msnet.errors import DataError
from msnet.inference.video.display import Display
from msnet.inference.video.sources import Frame, VideoSource, camera_number, display_name, is_address

# Formats that hold their own pictures. Playlists, concat lists and the like name other files and addresses.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,nut,ivf,dv,gif,apng,yuv4mpegpipe,"
    "h264,hevc,m4v,obu,mjpeg,mpjpeg,jpeg_pipe"
)
_WITHOUT_CLOCK = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg would assume 25 frames a second
_PROTOCOLS = {
    "http": "http,tcp",
    "https": "https,tls,tcp",
    "rtsp": "tcp",
    "rtsps": "tls,tcp",
    "rtmp": "rtmp,tcp",
    "rtmps": "rtmps,tls,tcp",
    "tcp": "tcp",
    "udp": "udp",
}
_PATIENCE = 10.0  # seconds without an answer from a stream
_USUAL_RATE = 25.0
_MATROSKA_HEADERS = 256  # bytes: more than lies between two packets of a whole file


class Video:
    """A file or a stream. Iterating gives its frames once; at damage, it raises DataError after the sound ones.

    With `deep`, grey video of more than 8 bits keeps its own values.
    """

    def __init__(self, source: VideoSource, *, deep: bool = False) -> None:
        self.name = display_name(source)
        self._container: Any = _open(source, self.name)
        self._stream = self._container.streams.best("video")
        cover = av.stream.Disposition.attached_pic
        if self._stream is None or self._stream.codec_context is None or self._stream.disposition & cover:
            self.close()
            raise DataError(f"{self.name} holds no video that can be decoded. Save it again as H.264 in MP4.")
        self.live = is_address(source) and not self._container.duration
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or _USUAL_RATE)
        self._display = Display(self._stream.sample_aspect_ratio, deep)
        # Frame threads would report an error some packets late. Unless it "explodes", a decoder hides damage.
        self._stream.thread_type = "SLICE"
        if not self.live:
            self._stream.codec_context.options = {"err_detect": "crccheck+explode"}

    @property
    def length(self) -> int | None:
        """About how many frames there are."""
        if self.live:
            return None
        seconds = (self._container.duration or 0) / av.time_base
        return self._stream.frames or round(seconds * self.rate) or None

    def __iter__(self) -> Generator[Frame, None, None]:
        number, start, seconds = 0, None, -1 / self.rate
        by_arrival = self.live and self._container.format.name in _WITHOUT_CLOCK
        try:
            for picture in self._live_pictures() if self.live else self._sound_pictures():
                shown_at = time.monotonic() if by_arrival else picture.time
                if start is None:
                    start = shown_at or 0.0
                if shown_at is not None and shown_at - start > seconds:
                    seconds = shown_at - start
                else:  # a bare stream has no clock, and one that was joined from two may jump back
                    seconds += 1 / self.rate
                yield Frame(self._display.pixels(picture), number, seconds)
                number += 1
        except (av.FFmpegError, EOFError) as error:
            raise self._broken(error, number, seconds) from None
        finally:
            self.close()
        if number == 0:
            raise DataError(f"{self.name} holds no frame that can be decoded. Check that it plays.")

    def close(self) -> None:
        self._container.close()

    def _live_pictures(self) -> "Iterator[av.VideoFrame]":
        for packet in self._container.demux(self._stream):
            with contextlib.suppress(
                av.InvalidDataError
            ):  # a network loses packets, and the picture recovers
                yield from packet.decode()

    def _sound_pictures(self) -> "Iterator[av.VideoFrame]":
        """The pictures in the order shown, up to the first that is damaged or missing."""
        last = None
        try:
            for packet in self._packets():
                for picture in self._decode(packet, started=last is not None):
                    last = picture
                    yield picture
        except (av.FFmpegError, EOFError):
            # The decoder holds a few pictures back, of which some may be due after one that is lost.
            for picture in self._stream.codec_context.decode(None):
                picture.time_base = self._stream.time_base
                if picture.is_corrupt or not self._follows(picture, last):
                    break
                last = picture
                yield picture
            raise

    def _decode(self, packet: "av.Packet", *, started: bool) -> "Iterator[av.VideoFrame]":
        try:
            pictures: Any = packet.decode()
        except av.InvalidDataError:
            if started or packet.is_keyframe:
                raise
            return  # a recording of a broadcast starts anywhere, before its first whole picture
        for picture in pictures:
            if picture.is_corrupt:
                self._stream.codec_context.flush_buffers()
                raise EOFError("damaged")
            yield picture

    def _follows(self, picture: "av.VideoFrame", last: "av.VideoFrame | None") -> bool:
        if last is None:
            return picture.key_frame
        if picture.time is None or last.time is None:
            return False
        return picture.time - last.time < 1.5 / self.rate

    def _packets(self) -> "Iterator[av.Packet]":
        """The video's packets, then an empty one. FFmpeg passes in silence over a file's missing parts."""
        matroska = "matroska" in self._container.format.name
        count, position, reached = 0, None, 0.0
        for packet in self._container.demux():
            if packet.size == 0:
                continue
            if packet.pts is not None:
                seconds = float(packet.pts * packet.time_base)
                skipped = matroska and position is not None and packet.pos - position > _MATROSKA_HEADERS
                if skipped and seconds > reached + 0.5 / self.rate:
                    raise EOFError("damaged")
                reached = max(reached, seconds + float((packet.duration or 0) * packet.time_base))
            if matroska:
                position = packet.pos + packet.size
            if packet.stream.index == self._stream.index:
                if packet.is_corrupt:
                    raise EOFError("damaged or cut off")
                count += 1
                yield packet
        if self._ends_early(count, reached):
            raise EOFError("cut off")
        end = av.Packet()
        end.stream, end.time_base = self._stream, self._stream.time_base
        yield end

    def _ends_early(self, packets: int, seconds: float) -> bool:
        name = self._container.format.name
        if "mov" in name:
            return packets < len(self._stream.index_entries)
        if name == "avi":
            return seconds * self.rate < self._stream.frames - 1.5
        if "matroska" in name and self._container.duration:
            return seconds < self._container.duration / av.time_base - max(0.1, 1.5 / self.rate)
        return False

    def _broken(self, error: Exception, frames: int, seconds: float) -> DataError:
        where = f"at frame {frames}, {seconds + 1 / self.rate:.2f} s in"
        if self.live:
            return DataError(f"{self.name} broke off {where}. Check the camera and the network.")
        fault = "damaged" if isinstance(error, av.FFmpegError) else str(error)
        return DataError(
            f"{self.name} is {fault} {where}. The {frames} frame(s) before that are sound. "
            "For the rest, copy the file again from its source."
        )


class Camera:
    """A camera of this machine, by its number. OpenCV finds it on every system, where FFmpeg needs its name."""

    live = True
    length = None

    def __init__(self, number: int) -> None:
        self.name = display_name(number)
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self._capture = cv2.VideoCapture(number)
        cv2.utils.logging.setLogLevel(level)
        if not self._capture.isOpened():
            raise DataError(
                f"There is no file called {number}, and {self.name} does not open. Cameras count from 0. "
                "Check that no other program is using it, and that this one is allowed to."
            )
        self.rate = max(self._capture.get(cv2.CAP_PROP_FPS), 0) or _USUAL_RATE

    def __iter__(self) -> Generator[Frame, None, None]:
        start = 0.0
        try:
            for number in itertools.count():
                found, pixels = self._capture.read()
                if not found:
                    raise DataError(f"{self.name} stopped at frame {number}. Check its connection.")
                now = time.monotonic()
                if number == 0:
                    start = now
                yield Frame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), number, now - start)
        finally:
            self.close()

    def close(self) -> None:
        self._capture.release()


def open_video(source: VideoSource, *, deep: bool = False) -> Video | Camera:
    number = camera_number(source)
    if number is None:
        return Video(source, deep=deep)
    return Camera(number)


def _open(source: VideoSource, name: str) -> Any:
    if is_address(source):
        return _open_address(str(source), name)
    path = Path(str(source))
    if not path.is_file():
        raise DataError(f"There is no video file {name}. Check the path.")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    try:
        return av.open(f"file:{path.absolute()}", container_options=options, metadata_errors="ignore")
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror}.") from None
    except av.FFmpegError:
        raise DataError(
            f"{name} is not a video that can be read. If it is a playlist, give the files that it lists. "
            "If it was cut off while being recorded or copied, its index is lost: copy it again, or repair it."
        ) from None


def _open_address(address: str, name: str) -> Any:
    scheme, rest = address.split("://", 1)
    scheme = scheme.lower()
    if scheme not in _PROTOCOLS:
        raise DataError(f"{name} is not a kind of stream that can be read. Use {', '.join(_PROTOCOLS)}.")
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": _PROTOCOLS[scheme]}
    options.update(max_redirects="0", tls_verify="1")
    if scheme.startswith("rtsp"):
        options.update(format_whitelist="rtsp,mpegts", rtsp_transport="tcp")
    try:
        return av.open(
            f"{scheme}://{rest}", container_options=options, timeout=_PATIENCE, metadata_errors="ignore"
        )
    except av.FFmpegError as error:
        raise DataError(
            f"{name} gives no video: {error.strerror}. Check the address. It must lead straight to the video, "
            "not to a page, a redirection or a playlist."
        ) from None
