"""Small recordings in any format."""

import av
import numpy as np
import soundfile

RATE = 44_100
CODECS = {"wav": "pcm_s16le", "flac": "flac", "oga": "flac", "mp3": "libmp3lame", "opus": "libopus"}


def music(seconds, seed=0):
    """Stereo tones over a little noise, so that each second takes as many bytes."""
    rng = np.random.default_rng(seed)
    times = np.arange(round(seconds * RATE)) / RATE
    tones = 0.2 * np.sin(2 * np.pi * np.outer(times, rng.uniform(200, 900, 2)))
    return (tones + rng.normal(0, 0.02, tones.shape)).astype(np.float32)


def encode(path, audio, rate=RATE, *, options=None, **tags):
    """The path's ending chooses the format."""
    if path.suffix == ".ogg":  # PyAV has no Vorbis encoder
        with soundfile.SoundFile(path, "w", rate, audio.shape[1]) as file:
            for key, value in tags.items():
                setattr(file, key, value)
            file.write(audio)
        return path
    layout = "mono" if audio.shape[1] == 1 else "stereo"
    with av.open(str(path), "w", options=options) as container:
        container.metadata.update(tags)
        codec = CODECS.get(path.suffix[1:], "aac")
        speed = {"aac_coder": "fast"} if codec == "aac" else {}
        stream = container.add_stream(codec, rate, speed, layout=layout)
        frame = av.AudioFrame.from_ndarray(
            np.ascontiguousarray(audio).reshape(1, -1), "flt", layout
        )
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path
