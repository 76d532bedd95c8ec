"""Records from the default microphone."""

import io
import math
import wave
from array import array

from vibe.protocol.errors import VibeError

RATE = 16_000
QUIETEST_DB = 60


class Microphone:
    """`level` is the loudness of the last moment, from 0 to 1."""

    def __init__(self) -> None:
        try:
            import sounddevice  # type: ignore[import-untyped, import-not-found, unused-ignore]
        except ImportError:
            raise VibeError(
                "not_found", 'Voice is an extra. In the source folder, run: pip install ".[voice]"'
            ) from None
        except OSError:
            raise VibeError("not_found", "Voice needs PortAudio. On Debian: apt install libportaudio2") from None
        self.level = 0.0
        self.heard = False
        self._samples = array("h")
        try:
            self._stream = sounddevice.RawInputStream(RATE, channels=1, dtype="int16", callback=self._take)
            self._stream.start()
        except sounddevice.PortAudioError as error:
            raise VibeError("not_found", f"No microphone could be opened ({error}).") from None

    def _take(self, data: bytes, *_: object) -> None:
        samples = array("h", bytes(data))
        self._samples += samples
        peak = max(map(abs, samples), default=0)
        self.heard = self.heard or peak > 0
        self.level = max(1 + 20 * math.log10(max(peak, 1) / 2**15) / QUIETEST_DB, 0)

    @property
    def seconds(self) -> float:
        return len(self._samples) / RATE

    def close(self) -> None:
        self._stream.close()

    def wav(self) -> bytes:
        file = io.BytesIO()
        with wave.open(file, "wb") as writer:
            writer.setparams((1, 2, RATE, len(self._samples), "NONE", ""))
            writer.writeframes(self._samples)
        return file.getvalue()
