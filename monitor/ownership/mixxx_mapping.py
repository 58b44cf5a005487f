"""Reads a Mixxx `.midi.xml` mapping. Its scripts are never opened or run."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from monitor.model.documents import read_bytes
from monitor.model.errors import InputError
from monitor.model.midi import (
    CC,
    FINE_OFFSET,
    NOTE_OFF,
    SYSEX,
    Address,
    address_of,
    describe,
    kind_of,
)
from monitor.model.ownership import ControlMap, ControlSpec, Kind
from monitor.model.taps import Tap

# What a Mixxx binding does, judged from its group and from the words in its key.
# Most keys name a function of the mapping's script, so the words are only hints. A binding is taken
# off the mix only when they say so clearly: a missed takeover is worse than an unnamed control.

# Tried in order, on the key's words. The first that matches gives the name, and whether the room
# can hear the control.
_FUNCTIONS = [
    (r"load(?! preview)|eject", "load", True),
    (r"pfl|spfl|(head ?)?phones?|deckheadphones|cue (mix|gain|level|vol|volume)|master cue"
     r"|head ?(mix|gain|volume|vol|split|cue)|monitor|split|booth", "headphones", False),
    (r"preview(?! cue)(?<!cue preview)", "preview", False),
    (r"browser?|library|playlists?|tracklist|directory|folders?|crates?|sidebar|sort|trax|files"
     r"|select (\w+ )?track|track (select|selector)|stars|track color|play list|navigation"
     r"|^select knob$|^(on |recv |shift )?(back|scroll) button$",
     "library", False),
    (r"show|skin|zoom|waveform|maximize|view|display|vu ?meter|elapsed|panel", "display", False),
    (r"record|recording", "recording", False),
    (r"(cross ?fader|x ?fader?|cf) (curve|contour|reverse|assign)|orientation",
     "crossfader setting", True),
    (r"cross ?fader?|x ?fader?", "crossfader", True),
    (r"slip", "slip", True),
    (r"(pad|vinyl|scratch|jog|wheel|key ?pad) ?mode|(change|set) mode|mode (button|buttons|select)"
     r"|deck (toggle|switch|select|change)|(toggle|switch|select|change) decks?|vinyl (button"
     r"|toggle)|toggle (vinyl|scratch)|sensitivity|quant(ize)?|(hot ?cue|beatloop|roll|jump|sampler"
     r"|slicer|velocity) mode|^mode \w+$|^deck (\d )?(button|selector)$|pad (select|bank)",
     "mode", False),
    (r"(beat ?)?grid", "beatgrid", True),
    (r"(tempo|rate|pitch) range", "tempo range", True),
    (r"mic|microphone|talkover", "microphone", True),
    (r"hot ?cues?", "hot cue", True),
    (r"(beat|re|auto|man)?loop(s|ing|roll|in|out|plus|minus)?|roll", "loop", True),
    (r"(beat)?jump", "beat jump", True),
    (r"(jog|wheel|platter|scratch) ?(shift )?touch", "jog touch", True),
    (r"jog|wheel|platter|scratch", "jog wheel", True),
    (r"(pitch)?bend|rate temp|nudge", "pitch bend", True),
    (r"(beat)?sync", "sync", True),
    (r"key ?lock", "key lock", True),
    (r"cue(button)?", "cue", True),
    (r"play(button)?|pause|stutter", "play", True),
    (r"rate|tempo|(bpm|pitch) ?(fader|slider|pot|msb|lsb|input)", "tempo", True),
    (r"(filter|eq|kill) low|low (eq|kill|knob|encoder)|bass", "low EQ", True),
    (r"(filter|eq|kill) mid|mid (eq|kill|knob|encoder)|mids", "mid EQ", True),
    (r"(filter|eq|kill) high|high (eq|kill|knob|encoder)|treble", "high EQ", True),
    (r"eq", "EQ", True),
    (r"filter|quick effect", "filter", True),
    (r"e?fx|effects?|flanger?|dry|wet|lfo", "effects", True),
    (r"samplers?|sample", "sampler", True),
    (r"(pre)?gain|trim", "gain", True),
    (r"volume|vol|(line|channel|deck) ?fader", "volume", True),
    (r"reverse(roll)?|censor", "reverse", True),
    (r"brake|spinback|stop", "stop", True),
    (r"seek|needle|playposition", "seek", True),
    (r"slicer", "slicer", True),
    (r"pitch|key", "pitch", True),
    (r"pads?", "pad", True),
]  # fmt: skip
_PATTERNS = [(re.compile(rf"\b(?:{words})\b"), name, mix) for words, name, mix in _FUNCTIONS]
_CUEING = re.compile(r"\b(pfl|headphones?)\b", re.IGNORECASE)
"""Descriptions are free prose, so they are trusted for these words alone."""
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PRESSES = {"button", "btn", "key", "input", "pressed", "press", "toggle", "on", "set", "activate"}
_PLACES = {"deck", "decks", "side", "top", "left", "right", "l", "r", "a", "b", "c", "d"}
_TURNS = {"turn", "move", "tick", "rotate"}
_KNOBS = {
    "knob",
    "dial",
    "pot",
    "fader",
    "slider",
    "encoder",
    "select",
    "bend",
    "pitchbend",
    "nudge",
}
_EQ_BANDS = {"1": "low EQ", "2": "mid EQ", "3": "high EQ"}
_FADERS = {"crossfader", "volume", "gain", "tempo", "filter", *_EQ_BANDS.values()}
_BUTTONS = {"play", "cue", "hot cue", "sync", "key lock", "load", "reverse", "slip", "pitch bend"}
_RELATIVE_OPTIONS = ("diff", "selectknob", "rot64", "spread64", "hercjog")
MAX_NAME = 60


class Binding(NamedTuple):
    name: str | None
    deck: Tap | None
    mix: bool
    kind: Kind | None


def read_binding(group: str, key: str, options: set[str], description: str = "") -> Binding:
    scripted = "script-binding" in options
    # A script's function starts with the controller's name, which may hold any word.
    path = key.partition(".")[2] or key if scripted else key
    words = [word.lower() for word in _WORD.findall(path)]
    group = group.lower()
    function, mix = _function(group, words, scripted)
    if function is None and _CUEING.search(description):
        function, mix = "headphones", False
    number = re.search(r"channel(\d)", group) or re.search(r"\[channel(\d)", key.lower())
    deck = Tap(f"deck{number[1]}") if number and number[1] in "1234" else None
    if function in ("crossfader", "library"):
        deck = None
    name = f"{_place(group, deck, function)} {function}".strip()[:MAX_NAME] if function else None
    return Binding(name, deck, mix, _kind(function, words, options, scripted))


def _function(group: str, words: list[str], scripted: bool) -> tuple[str | None, bool]:
    text = " ".join(words)
    if "previewdeck" in group or "headphone" in text:
        return ("preview" if "previewdeck" in group else "headphones"), False
    if {word for word in words if word.isalpha()} - _PRESSES - _PLACES == {"shift"}:
        return "shift", False
    if "autodj" in group or re.search(r"\bauto ?dj\b", text):
        return "Auto DJ", not re.search(r"\b(add|shuffle)\b", text)
    if "equalizer" in group and (band := re.search(r"parameter ([123])", text)):
        return _EQ_BANDS[band[1]] + (" kill" if "button" in words else ""), True
    found = next(((name, mix) for regex, name, mix in _PATTERNS if regex.search(text)), None)
    if "library" in group or "playlist" in group:
        # Authors file all sorts of script functions under these groups.
        return found if found and (scripted or found[0] == "load") else ("library", False)
    if found and not found[1]:
        return found
    for part, name in (("quickeffect", "filter"), ("equalizer", "EQ"), ("effect", "effects")):
        if part in group and not (scripted and found):
            return name, True
    return found or (None if scripted else text or None, True)


def _place(group: str, deck: Tap | None, function: str) -> str:
    if deck:
        return f"deck {deck[-1]}"
    if unit := re.search(r"(sampler|effectunit)(\d+)", group):
        return f"{'sampler' if unit[1] == 'sampler' else 'unit'} {unit[2]}"
    if function in ("gain", "volume", "balance"):
        return "microphone" if "microphone" in group else "master" if "master" in group else ""
    return ""


def _kind(function: str | None, words: list[str], options: set[str], scripted: bool) -> Kind | None:
    """Only where the mapping leaves no doubt. Otherwise the messages will tell."""
    if function == "jog wheel" and _TURNS & set(words):
        return Kind.ENCODER
    if "fourteen-bit-lsb" in options or "lsb" in words:
        return Kind.FINE
    if "fourteen-bit-msb" in options or "msb" in words:
        return Kind.FADER
    if any(option.startswith(_RELATIVE_OPTIONS) for option in options):
        return Kind.ENCODER
    if "switch" in options:
        return Kind.SWITCH
    pressed = function in _BUTTONS and not (scripted and _KNOBS & set(words))
    if pressed or "button" in options or "button" in words:
        return Kind.BUTTON
    stepped = {"up", "down", "kill", "default", "toggle"} & set(words)
    return Kind.FADER if function in _FADERS and not scripted and not stepped else None


MAX_MAPPING_BYTES = 8 << 20
MAX_KEY = 200
MAX_ENTITY = 40
BINDING_TAGS = ("group", "key", "description")
ROOTS = ("mixxxmidipreset", "mixxxcontrollerpreset")


def read_mixxx(path: Path) -> ControlMap:
    root = _parse(path)
    if root.tag not in ROOTS:
        raise InputError(f"{path}: not a Mixxx mapping: it holds <{root.tag[:MAX_NAME]}>")
    controls = root.findall("controller/controls/control")
    if not controls and path.name.lower().endswith((".hid.xml", ".bulk.xml")):
        raise InputError(f"{path}: not a MIDI mapping; HID and bulk controllers cannot be watched")
    bindings: dict[Address, list[Binding]] = defaultdict(list)
    for control in controls:
        if (address := _address(control)) is not None:
            group, key, description = (_text(control, tag)[:MAX_KEY] for tag in BINDING_TAGS)
            options = {option.tag for option in control.findall("options/*")}
            bindings[address].append(read_binding(group, key, options, description))
    if controls and not any(_number(control, "status") is not None for control in controls):
        raise InputError(f"{path}: none of its controls has a <status> byte, such as 0xB0")
    specs = {describe(address): _merge(address, bindings) for address in sorted(bindings)}
    return ControlMap(_text(root, "info/name")[:MAX_NAME] or None, specs)


def _parse(path: Path) -> Element:
    data = read_bytes(path, MAX_MAPPING_BYTES)
    try:
        parser = DefusedXMLParser()
        parser.parser.EntityDeclHandler = _allow_short_entity
        parser.feed(data.lstrip())
        root: Element = parser.close()
    except DefusedXmlException as error:
        raise InputError(
            f"{path}: an XML entity is long, nested or external; write it out"
        ) from error
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not a Mixxx mapping: not valid XML: {error}") from error
    for element in root.iter():
        element.tag = element.tag.lower()
    return root


def _allow_short_entity(name: str, is_parameter: bool, value: str | None, *_: object) -> None:
    """Some of Mixxx's own mappings name their status bytes this way."""
    if is_parameter or value is None or len(value) > MAX_ENTITY or {"&", "<"} & {*value}:
        raise DefusedXmlException(name)


def _text(element: Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _number(control: Element, tag: str) -> int | None:
    text = _text(control, tag).lower()
    try:
        return int(text, 16 if text.startswith("0x") else 10)
    except ValueError:
        return None


def _address(control: Element) -> Address | None:
    """None for SysEx, and for the entries that no message could match, which Mixxx allows."""
    status, number = _number(control, "status"), _number(control, "midino") or 0
    if status is None or not NOTE_OFF <= status < SYSEX:
        return None
    address = address_of(status, number & 0xFF)
    return None if address & 0x80 else address


def _merge(address: Address, bindings: dict[Address, list[Binding]]) -> ControlSpec:
    """A control with several bindings affects the mix if any of them does."""
    chosen = max(bindings[address], key=lambda one: (one.mix, one.name is not None))
    kinds = {binding.kind for binding in bindings[address]}
    kind = kinds.pop() if len(kinds) == 1 and kind_of(address) == CC else None
    twins = bindings.get(address - FINE_OFFSET, []) if address & FINE_OFFSET else []
    if kind is Kind.FADER and any(twin.name == chosen.name for twin in twins):
        kind = None  # perhaps a low byte that is not marked as one
    return ControlSpec(chosen.name, chosen.deck, chosen.mix, kind)
