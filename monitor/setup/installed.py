"""Finds the mapping that an installed Mixxx has for a controller."""

import re
from pathlib import Path

SUFFIX = ".midi.xml"
FOLDERS = (
    "~/.mixxx/controllers",
    "~/.var/app/org.mixxx.Mixxx/.mixxx/controllers",
    "~/Library/Containers/org.mixxx.mixxx/Data/Library/Application Support/Mixxx/controllers",
    "/usr/local/share/mixxx/controllers",
    "/usr/share/mixxx/controllers",
    "/Applications/Mixxx.app/Contents/Resources/controllers",
)
MAKER_WORDS = 3
MIN_MODEL_LETTERS = 6


def installed_mappings() -> list[Path]:
    """The user's own come first."""
    folders = (Path(folder).expanduser() for folder in FOLDERS)
    return [path for folder in folders for path in sorted(folder.glob(f"*{SUFFIX}"))]


def matching_mapping(port: str, mappings: list[Path]) -> Path | None:
    """The one with the longest model name that stands, as whole words, in the port's name."""
    words = _words(port)
    phrases = {"".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}

    def fit(path: Path) -> int:
        title = _words(path.name.removesuffix(SUFFIX))
        models = ("".join(title[skipped:]) for skipped in range(MAKER_WORDS + 1))
        return max(
            (len(model) for model in models if model in phrases and _tells(model)), default=0
        )

    return max(filter(fit, mappings), key=fit, default=None)


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _tells(model: str) -> bool:
    """Whether it could be a model's name: "ns7" or "beatpad", but not "pro", "mk2" or "400"."""
    if re.fullmatch(r"(mk|ch|pro)?\d+", model):
        return False
    return len(model) >= MIN_MODEL_LETTERS or not model.isalpha() or model.startswith("ddj")
