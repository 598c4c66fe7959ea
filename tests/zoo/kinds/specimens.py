"""One word and one picture, saved in the ways that people's programs save them."""

import io
import struct
import zlib

import av
import numpy as np
import soundfile
from PIL import Image, PngImagePlugin

from tests.zoo.data.media import RATE, picture, word


def wav(samples, rate=RATE, subtype="PCM_16", format="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def by_ffmpeg(samples, rate, container, codec):
    with av.open(file := io.BytesIO(), "w", format=container) as output:
        stream = output.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def with_chunk(file, at, name, content):
    chunk = name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)
    return b"RIFF" + struct.pack("<I", len(file) + len(chunk) - 8) + file[8:at] + chunk + file[at:]


def with_lengths(file, riff, data):
    return b"RIFF" + struct.pack("<I", riff) + file[8:40] + struct.pack("<I", data) + file[44:]


PLAIN = wav(word())
_WIDE = wav((word() * 2**23).astype(np.int32) << 8, subtype="PCM_32")
EMPTY_WITH_TAGS = with_chunk(wav([]), 44, b"LIST", b"INFOISFT\x03\0\0\0ab\0")
SAME_SOUND = {
    "JUNK in front": with_chunk(PLAIN, 12, b"JUNK", bytes(28)),
    "bext of odd size": with_chunk(PLAIN, 12, b"bext", bytes(603)),
    "LIST in front": with_chunk(PLAIN, 12, b"LIST", b"INFOICMT\x08\0\0\0fmt data"),
    "LIST before the data": with_chunk(PLAIN, 36, b"LIST", b"INFOISFT\x03\0\0\0ab\0"),
    "a title in Latin-1": with_chunk(PLAIN, 36, b"LIST", b"INFOINAM\x06\0\0\0caf\xe9\0\0"),
    "tags at the end": with_chunk(PLAIN, len(PLAIN), b"id3 ", b"loud!" * 99),
    "extensible header": wav(word(), format="WAVEX"),
    "written to a pipe": with_lengths(PLAIN, 2**32 - 1, 2**32 - 1),
    "written to a pipe by SoX": with_lengths(PLAIN, 0x7FFFF024, 0x7FFFF000),
    "never closed": with_lengths(PLAIN, 36, 0),
    "never closed, with no length at all": with_lengths(PLAIN, 0, 0),
    "24 bits in 32": _WIDE[:34] + b"\x18" + _WIDE[35:],
    "half a sample too long": with_lengths(PLAIN, 36, 0) + b"\0",
}


def every_wav_encoding():
    stereo = np.stack([word(130, 0.1), word(210, 0.1) / 2], axis=1)
    for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"):
        for options in ({}, {"format": "WAVEX"}, {"format": "RF64"}, {"endian": "BIG"}):
            yield f"{subtype} {' '.join(options.values())}", wav(stereo, subtype=subtype, **options)


def encoded(image, format="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def png_chunk(name, content):
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def png(width, height, depth, colours, rows):
    header = struct.pack(">IIBBBBB", width, height, depth, colours, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows), 1)
    chunks = (b"IHDR", header), (b"IDAT", data), (b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def colour_png_of_16_bits(values):
    return png(*values.shape[1::-1], 16, 2, [row.astype(">u2").tobytes() for row in values])


def exif(code, *other_entries, order="<", kind=3):
    """Each other entry is a tag, a type, a count, and a value or an offset."""
    own = struct.pack(f"{order}HHI{'H2x' if kind == 3 else 'I'}", 0x0112, kind, 1, code)
    entries = [*(struct.pack(f"{order}HHII", *entry) for entry in other_entries), own]
    start = b"Exif\0\0" + (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HIH", 42, 8, len(entries))
    return start + b"".join(entries) + bytes(4)


def _text(key, value, international=False, compressed=False):
    info = PngImagePlugin.PngInfo()
    (info.add_itxt if international else info.add_text)(key, value, zip=compressed)
    return {"pnginfo": info}


RGB = picture(24, 32)
GREY = RGB[..., 2]
_SIDEWAYS, _XMP = np.rot90(RGB), '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
_RAW = "Raw profile type exif", f"\nexif\n      32\n{exif(6).hex()[:36]}\n{exif(6).hex()[36:]}\n"
_FINE = {"quality": 98, "subsampling": 0}
# Each of these is RGB to a viewer.
SAME_PICTURE = {
    "big-endian EXIF": encoded(_SIDEWAYS, "JPEG", exif=exif(6, order=">"), **_FINE),
    "orientation as a long": encoded(_SIDEWAYS, "JPEG", exif=exif(6, order=">", kind=4), **_FINE),
    "a number for the software": encoded(_SIDEWAYS, "JPEG", exif=exif(6, (0x131, 3, 1, 7)), **_FINE),
    "text for the resolution": encoded(_SIDEWAYS, "JPEG", exif=exif(6, (0x11A, 2, 3, 0x3237)), **_FINE),
    "a tag that points outside": encoded(_SIDEWAYS, "JPEG", exif=exif(6, (0x10F, 2, 40, 9999)), **_FINE),
    "an orientation that does not exist": encoded(RGB, "JPEG", exif=exif(9), **_FINE),
    "JPEG with XMP": encoded(_SIDEWAYS, "JPEG", xmp=_XMP.encode(), **_FINE),
    "EXIF against XMP": encoded(RGB, "JPEG", exif=exif(1), xmp=_XMP.encode(), **_FINE),
    "PNG with EXIF": encoded(_SIDEWAYS, exif=exif(6)),
    "EXIF after the pixels": encoded(_SIDEWAYS)[:-12] + png_chunk(b"eXIf", exif(6)[6:]) + encoded(RGB)[-12:],
    "blank EXIF": encoded(RGB, exif=bytes(40)),
    "EXIF as text": encoded(_SIDEWAYS, **_text(*_RAW)),
    "EXIF as compressed text": encoded(_SIDEWAYS, **_text(*_RAW, compressed=True)),
    "PNG with XMP": encoded(_SIDEWAYS, **_text("XML:com.adobe.xmp", _XMP, True)),
    "3 MB of XMP": encoded(_SIDEWAYS, **_text("XML:com.adobe.xmp", _XMP + " " * 3_000_000, True, True)),
    "3 MB of ICC": encoded(RGB, icc_profile=bytes(3_000_000)),
    "16-bit colour": colour_png_of_16_bits(RGB.astype(np.uint16) * 257),
}
# Each of these is GREY.
SAME_GREY = {
    "16 bits": encoded(GREY.astype(np.uint16) * 256 + 200),
    "12 bits in 16": encoded(GREY.astype(np.uint16) * 16 + 9),
    "white on clear": encoded(np.dstack([0 * RGB + 255, GREY])),
    "white on clear, in grey": encoded(np.dstack([0 * GREY + 255, GREY])),
    "black on clear": encoded(np.dstack([0 * RGB, 255 - GREY])),
}
UNCLEAR_DEPTH = {
    **{f"{bits} bits in 16": encoded(GREY.astype(np.uint16) << bits - 8) for bits in (8, 10, 14)},
    "12-bit colour in 16": colour_png_of_16_bits(RGB.astype(np.uint16) * 16),
}
PNG, JPEG = encoded(RGB), encoded(RGB, "JPEG")
BAD_WAVS = {
    "no bytes": b"",
    "an image": PNG,
    "FLAC": wav(word(), format="FLAC"),
    "ADPCM": wav(word(), subtype="IMA_ADPCM"),
    "no samples": wav([]),
    "no channels": PLAIN[:22] + bytes(2) + PLAIN[24:],
    "only tags": EMPTY_WITH_TAGS,
    "frames of no size": PLAIN[:32] + bytes(2) + PLAIN[34:],
    "half a header": PLAIN[:30],
    "no data chunk": PLAIN[:36],
    "cut off": PLAIN[:-100],
    "NaN": wav([0.5, np.nan], subtype="FLOAT"),
    "65 channels": wav(np.ones((9, 65))),
    "500 Hz": wav(word(), 500),
    "121 s": wav(np.zeros(121_000), 1000),
}
BAD_IMAGES = {
    "no bytes": b"",
    "sound": PLAIN,
    "WebP": encoded(RGB, "WEBP"),
    "cut JPEG": JPEG[:-40],
    "cut PNG": PNG[:-40],
    "cut JPEG that ends well": JPEG[:100] + JPEG[-2:],
    "a wrong byte": PNG[:60] + bytes([PNG[60] ^ 1]) + PNG[61:],
    "no pixels": png(0, 0, 8, 0, []),
    "too many pixels": png(6000, 6000, 1, 0, [bytes(750)] * 6000),
    **UNCLEAR_DEPTH,
}


def batched_by_a_server(requests):
    """TF Serving's `pad_variable_length_inputs` repeats each request's first value."""
    width = max(request.shape[1] for request in requests)
    return np.concatenate(
        [np.pad(x, [(0, 0), (0, width - x.shape[1])], constant_values=x[0, 0]) for x in requests]
    )
