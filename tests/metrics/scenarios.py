"""The recorded scenarios."""

_BOTH = (
    "b-zygote",
    "b-zygote-norelocate",
    "c-lz4-zygote",
    "d-regress-zygote",
    "e-slots",
    "e-slots-binned",
)
_ONLY_14 = ("f-listed-classes", "f-listed-offsets", "g-jit-zygote", "h-cmc-zygote")
_LONE = ("a-plain", "a-plain-idle", "a-plain-relocated", "c-lz4", "d-regress-plain")

ZYGOTES_14 = [f"14/{name}" for name in (*_BOTH, *_ONLY_14)]
ZYGOTES = [*ZYGOTES_14, *(f"10/{name}" for name in _BOTH)]
LONE = ["14/i-app-image", *(f"{release}/{name}" for release in (14, 10) for name in _LONE)]
